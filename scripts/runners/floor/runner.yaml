framework: Hand-fused C
summary: The whole step fused by hand, in the host's widest vector instructions.
reference_line: true
environment: floor
layers: [flatten, dense, relu, conv, maxpool]
abilities: [peak]
build:
  command: [cc, -O2, -march=native, -shared, -fPIC, -o, "{build}/floor.so",
            "{dir}/machine.c", "{dir}/mlp.c", "{dir}/cnn.c"]
  debug: [-g, -fno-omit-frame-pointer]
command: ["{python}", "{dir}/runner.py", "{build}/floor.so"]
