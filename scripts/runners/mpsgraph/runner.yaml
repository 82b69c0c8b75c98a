framework: MPSGraph
summary: One graph for the whole step, from Swift, with the data and state on the GPU and no wait between steps.
environment: swift
kit: swift
platforms: [osx-arm64]
devices: [metal]
precisions: [fp32, fp16, bf16]
command: ["{build}/runner"]
build:
  command: [swiftc, -O, -wmo, -parse-as-library, -swift-version, "5", -target, arm64-apple-macos14.4,
    -o, "{build}/runner", "{kit}/SamestepKit.swift",
    "{dir}/Runner.swift", "{dir}/Step.swift", "{dir}/Tensor.swift"]
  debug: [-g]
  unavailable:
    # macOS has a swiftc even without the tools, and it says one of these.
    invalid active developer path: &no-tools "Swift is not installed; install it with: xcode-select --install"
    No developer tools were found: *no-tools
