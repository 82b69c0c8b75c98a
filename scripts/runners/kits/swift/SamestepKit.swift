// The runner protocol for Swift (docs/protocol.md). Needs only Foundation; compile it together with the runner.
// It shares the runner's module, so it is one file, and keeps its further types inside `Layer` and `Setup`.

import Foundation

/// An answer that a runner gives instead of its reply.
enum Refusal: Error {
    case error(String)
    /// The framework cannot do this cell.
    case unsupported(String)
    /// This host cannot do this cell.
    case unavailable(String)
}

/// A layer, with its shapes for one sample. A field that does not concern its type is zero or empty.
struct Layer: Codable {
    /// One tensor of a layer.
    struct Slot: Codable {
        /// Within its layer, such as `weight`, `running_var` or `query.bias`.
        let name: String
        let shape: [Int]
        /// Its place among the weights that `load` takes and `save` gives.
        let index: Int
        /// Running statistics are not trained. AdamW's weight decay applies only where `decays` is true.
        let trained, decays: Bool
    }

    let type: String
    let input, output: [Int]
    let kernel, stride, padding: Int
    var bias = false
    var heads = 0, vocabulary = 0
    /// Of a norm. `momentum` is the batch's share in the running statistics.
    var epsilon = 0.0, momentum = 0.0
    var body: [Layer] = [], shortcut: [Layer] = []
    var tensors: [Slot] = []

    /// This layer and those inside it, in the order of their tensors.
    var walk: [Layer] { [self] + (body + shortcut).flatMap { $0.walk } }
}

/// What the harness asks for.
struct Setup: Codable {
    /// `sgd`, with `Setup.momentum`; or `adamw`, with these.
    struct Optimizer: Codable {
        let name: String
        let betas: [Double]
        let epsilon, weightDecay: Double
    }

    let runner, device, precision, task, images, labels: String
    let options: [String: String]
    let threads, batch, count, classes: Int
    let batchVaries, shuffle: Bool
    let learningRate, momentum: Double
    let shape: [Int]
    let layers: [Layer]
    let parameters: [[Int]]
    let optimizer: Optimizer
    /// The length of a window of text; 0 for images.
    let context: Int

    /// All tensors, in the order of `parameters`.
    var tensors: [Layer.Slot] { layers.flatMap { $0.walk }.flatMap { $0.tensors } }

    /// For text, each window's tokens as whole numbers.
    func readImages() throws -> [Float] { try readArray(images, count: count * shape.product) }
    /// For text, the next token at each place of each window.
    func readLabels() throws -> [Int32] { try readArray(labels, count: count * max(context, 1)) }
}

private typealias Message = [String: Any]

/// The message, with these values for the keys that it lacks.
private func filled(_ message: Any?, _ defaults: Message) -> Message {
    return defaults.merging(message as? Message ?? [:]) { _, given in given }
}

private func filledLayers(_ layers: Any?) -> [Message] {
    var defaults: Message = ["bias": false]
    for key in ["heads", "vocabulary", "epsilon", "momentum"] { defaults[key] = 0 }
    return (layers as? [Message] ?? []).map { given in
        var layer = filled(given, defaults)
        for part in ["body", "shortcut"] { layer[part] = filledLayers(given[part]) }
        return layer
    }
}

private func readSetup(_ line: Data, _ decoder: JSONDecoder) throws -> Setup {
    var request = try JSONSerialization.jsonObject(with: line) as? Message ?? [:]
    request["layers"] = filledLayers(request["layers"])
    let sgd: Message = ["name": "sgd", "betas": [0, 0], "epsilon": 0, "weight_decay": 0]
    request["optimizer"] = filled(request["optimizer"], sgd)
    return try decoder.decode(Setup.self, from: JSONSerialization.data(withJSONObject: request))
}

/// Every method returns once the device has finished. Tensors are flat and row-major.
protocol Runner: AnyObject {
    init(setup: Setup) throws
    var version: String { get }
    var device: String { get }
    var deviceName: String { get }
    /// Facts for the record. There are none by default.
    var details: [String: String] { get }
    /// Peak bytes on the accelerator, if the framework tells.
    var deviceMemory: Int? { get }
    /// Takes these weights, and sets the optimiser's state to zero.
    func load(_ weights: [[Float]]) throws
    /// One step for each batch of indices.
    func train(_ batches: [[Int32]]) throws
    /// The logits of each batch of indices, in host memory.
    func infer(_ batches: [[Int32]]) throws -> [[Float]]
    /// The weights, in the order and layout in which they were loaded.
    func save() throws -> [[Float]]
}

extension Runner {
    var details: [String: String] { [:] }
}

/// The version of the frameworks that come with the system.
func systemVersion() -> String {
    let version = ProcessInfo.processInfo.operatingSystemVersion
    return "\(version.majorVersion).\(version.minorVersion).\(version.patchVersion)"
}

extension Array where Element == Int {
    var product: Int { reduce(1, *) }
    var numbers: [NSNumber] { map { NSNumber(value: $0) } }
}

private func readArray<Value>(_ path: String, count: Int) throws -> [Value] {
    let data = try Data(contentsOf: URL(fileURLWithPath: path))
    let size = count * MemoryLayout<Value>.stride
    guard data.count >= size else { throw Refusal.error("\(path) is too short") }
    return [Value](unsafeUninitializedCapacity: count) { buffer, filled in
        data.prefix(size).withUnsafeBytes { UnsafeMutableRawBufferPointer(buffer).copyMemory(from: $0) }
        filled = count
    }
}

private func readPieces<Value>(_ path: String, sizes: [Int]) throws -> [[Value]] {
    let values: [Value] = try readArray(path, count: sizes.reduce(0, +))
    var end = 0
    return sizes.map { (size: Int) -> [Value] in
        end += size
        return Array(values[(end - size)..<end])
    }
}

func writeTensors(_ tensors: [[Float]], to path: String) throws {
    let values: [Float] = tensors.flatMap { $0 }
    try Data(bytes: values, count: values.count * MemoryLayout<Float>.stride).write(to: URL(fileURLWithPath: path))
}

private struct Request: Decodable {
    let verb: String
    let path, out: String?
    let steps, batch: Int?

    func file() throws -> String {
        guard let path = path else { throw Refusal.error("\(verb) needs a path") }
        return path
    }

    func batches() throws -> [[Int32]] {
        guard let steps = steps, let batch = batch else { throw Refusal.error("\(verb) needs steps and batch") }
        return try readPieces(file(), sizes: [Int](repeating: batch, count: steps))
    }
}

private func answer<R: Runner>(_ line: Data, _ state: inout (runner: R, setup: Setup)?) throws -> [String: Any] {
    let decoder = JSONDecoder()
    decoder.keyDecodingStrategy = .convertFromSnakeCase
    let request = try decoder.decode(Request.self, from: line)
    if request.verb == "setup" {
        let setup = try readSetup(line, decoder)
        let runner = try R(setup: setup)
        state = (runner: runner, setup: setup)
        let named = ["version": runner.version, "device": runner.device, "device_name": runner.deviceName]
        return filled(named, ["details": runner.details])
    }
    guard let runner = state?.runner, let setup = state?.setup else { throw Refusal.error("setup must come first") }
    switch request.verb {
    case "load":
        try runner.load(readPieces(request.file(), sizes: setup.parameters.map { $0.product }))
    case "train":
        try runner.train(request.batches())
    case "infer":
        let logits = try runner.infer(request.batches())
        if let out = request.out { try writeTensors(logits, to: out) }
    case "save":
        try writeTensors(runner.save(), to: request.file())
    case "memory":
        if let bytes = runner.deviceMemory { return ["device_mb": Double(bytes) / 1_048_576] }
    default:
        throw Refusal.unsupported("unknown verb \(request.verb)")
    }
    return [:]
}

#if !canImport(ObjectiveC)
private func autoreleasepool<Value>(_ body: () throws -> Value) rethrows -> Value { try body() }
#endif

/// Answers the harness until it closes the channel. Standard output joins standard error.
func serve<R: Runner>(_ type: R.Type) throws {
    let channel = FileHandle(fileDescriptor: dup(STDOUT_FILENO))
    dup2(STDERR_FILENO, STDOUT_FILENO)
    var state: (runner: R, setup: Setup)?
    while let line = readLine() {
        var reply: [String: Any]
        do {
            reply = try autoreleasepool { try answer(Data(line.utf8), &state) }
        } catch Refusal.unsupported(let reason) {
            reply = ["unsupported": reason]
        } catch Refusal.unavailable(let reason) {
            reply = ["unavailable": reason]
        } catch Refusal.error(let reason) {
            reply = ["error": reason]
        } catch {
            reply = ["error": String(describing: error)]
        }
        var text = try JSONSerialization.data(withJSONObject: reply)
        text.append(UInt8(ascii: "\n"))
        try channel.write(contentsOf: text)
    }
}
