import Foundation
import Metal
import MetalPerformanceShaders
import MetalPerformanceShadersGraph

@main
final class GraphRunner: Runner {
    typealias Values = [MPSGraphTensor: MPSGraphTensorData]

    let version = systemVersion()
    let device = "metal"
    var deviceName: String { queue.device.name }
    private(set) var deviceMemory: Int?

    private let setup: Setup
    private let gather: Gather
    private let step: Step
    private let execution = MPSGraphExecutionDescriptor()
    private let queue: MTLCommandQueue
    private let dataSet: Values
    /// Where the gather leaves a batch for a training step.
    private let batchImages, batchTargets: Tensor
    /// A step reads one copy of the state and writes the other, and then they change places.
    private var state: [Tensor] = []
    private var spare: [Tensor] = []

    static func main() throws { try serve(GraphRunner.self) }

    init(setup: Setup) throws {
        guard let gpu = MTLCopyAllDevices().first, let queue = gpu.makeCommandQueue() else {
            throw Refusal.unavailable("Metal finds no GPU")
        }
        var oneHot = [Float](repeating: 0, count: setup.count * setup.classes)
        for (row, label) in try setup.readLabels().enumerated() { oneHot[row * setup.classes + Int(label)] = 1 }
        let images = try Tensor(shape: [setup.count, setup.shape.product], on: gpu)
        let targets = try Tensor(shape: [setup.count, setup.classes], on: gpu)
        try images.write(setup.readImages())
        targets.write(oneHot)

        let gather = Gather(setup)
        var dataSet: Values = [gather.allImages: images.data]
        if setup.task == "train" { dataSet[gather.allTargets] = targets.data }
        step = try Step(setup, after: gather)
        batchImages = try Tensor(shape: [setup.batch, setup.shape.product], on: gpu)
        batchTargets = try Tensor(shape: [setup.batch, setup.classes], on: gpu)
        self.setup = setup
        self.gather = gather
        self.queue = queue
        self.dataSet = dataSet

        // The default level may move 16-bit work to the Neural Engine, and this row is the GPU's.
        let compilation = MPSGraphCompilationDescriptor()
        if setup.precision != "fp32" { compilation.optimizationLevel = .level0 }
        execution.compilationDescriptor = compilation
    }

    func load(_ weights: [[Float]]) throws {
        let shapes = (setup.parameters + setup.parameters).prefix(step.state.count)
        state = try shapes.map { try Tensor(shape: $0, on: queue.device) }
        spare = try shapes.map { try Tensor(shape: $0, on: queue.device) }
        for (tensor, values) in zip(state, weights) { tensor.write(values) }
    }

    func train(_ batches: [[Int32]]) throws {
        let commands = MPSCommandBuffer(from: queue)
        let gathered: Values = [gather.images: batchImages.data, gather.targets: batchTargets.data]
        let inputs: Values = [step.images: batchImages.data, step.targets: batchTargets.data]
        for batch in batches {
            try encode(gather.graph, feeds: feeds(batch), results: gathered, to: commands)
            encodeStep(feeds: inputs, results: values(step.nextState, spare), to: commands)
            (state, spare) = (spare, state)
        }
        try finish(commands)
    }

    func infer(_ batches: [[Int32]]) throws -> [[Float]] {
        let commands = MPSCommandBuffer(from: queue)
        var outputs: [Tensor] = []
        for batch in batches {
            let logits = try Tensor(shape: [setup.batch, setup.classes], on: queue.device)
            try encodeStep(feeds: feeds(batch), results: [step.logits: logits.data], to: commands)
            outputs.append(logits)
        }
        try finish(commands)
        return outputs.map { $0.read() }
    }

    func save() throws -> [[Float]] { state.prefix(setup.parameters.count).map { $0.read() } }

    private func values(_ keys: [MPSGraphTensor], _ tensors: [Tensor]) -> Values {
        return Dictionary(uniqueKeysWithValues: zip(keys, tensors.map { $0.data }))
    }

    /// What the gather takes for this batch.
    private func feeds(_ batch: [Int32]) throws -> Values {
        let indices = try Tensor(shape: [batch.count], type: .int32, on: queue.device)
        indices.write(batch)
        return dataSet.merging([gather.indices: indices.data]) { $1 }
    }

    private func encode(_ graph: MPSGraph, feeds: Values, results: Values, to commands: MPSCommandBuffer) {
        autoreleasepool {
            graph.encode(
                to: commands, feeds: feeds, targetOperations: nil, resultsDictionary: results,
                executionDescriptor: execution)
        }
    }

    /// Sends what has been encoded to the GPU, and encodes this step while that runs.
    private func encodeStep(feeds: Values, results: Values, to commands: MPSCommandBuffer) {
        autoreleasepool { commands.commitAndContinue() }
        encode(step.graph, feeds: feeds.merging(values(step.state, state)) { $1 }, results: results, to: commands)
    }

    private func finish(_ commands: MPSCommandBuffer) throws {
        deviceMemory = max(deviceMemory ?? 0, queue.device.currentAllocatedSize)
        commands.commit()
        commands.waitUntilCompleted()
        if let error = commands.error { throw error }
    }
}
