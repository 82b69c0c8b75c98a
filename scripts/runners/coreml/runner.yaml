framework: Core ML
environment: coreml
kit: swift
platforms: [osx-arm64]
command: ["{build}/runner", "{python}", "{dir}/model.py"]
build:
  command: [swiftc, -O, -wmo, -parse-as-library, -swift-version, "5", -target, arm64-apple-macos14.4,
    -o, "{build}/runner", "{kit}/SamestepKit.swift",
    "{dir}/Runner.swift", "{dir}/Model.swift", "{dir}/Update.swift"]
  debug: [-g]
  unavailable:
    # macOS has a swiftc even without the tools, and it says one of these.
    invalid active developer path: &no-tools "Swift is not installed; install it with: xcode-select --install"
    No developer tools were found: *no-tools
variants:
  coreml:
    summary: A coremltools model, run by MLModel with the Neural Engine allowed.
    devices: [ane]
    precisions: [fp16]
  coreml-cpu:
    summary: The same on the CPU alone, and trained by MLUpdateTask, which also works in a virtual machine.
    devices: [cpu]
    only_if_named: [mlp, cnn, infer]
