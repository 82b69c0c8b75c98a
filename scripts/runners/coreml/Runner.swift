import CoreML
import Foundation

@main
final class CoreMLRunner: Runner {
    let version = systemVersion()
    let deviceMemory: Int? = nil
    private(set) var device = "cpu"
    var deviceName: String { device == "ane" ? "Apple Neural Engine" : "" }

    private let setup: Setup
    private let samples: [MLFeatureProvider]
    private var compiled: URL?
    private var update: Update?
    private var predictor: MLModel?

    static func main() throws { try serve(CoreMLRunner.self) }

    init(setup: Setup) throws {
        if setup.device == "ane" && !MLComputeDevice.allComputeDevices.contains(where: isNeuralEngine) {
            throw Refusal.unavailable("Core ML finds no Neural Engine")
        }
        if setup.device == "ane" && setup.task == "train" {
            throw Refusal.unsupported(
                "Core ML's plan covers prediction only, so nothing shows where it would train; see coreml-cpu")
        }
        self.setup = setup
        samples = try readSamples(setup)
        guard setup.device == "ane" else { return }

        // Only a loaded model tells where it runs.
        try load(setup.parameters.map { [Float](repeating: 0.01, count: $0.product) })
        guard try plansForNeuralEngine(compiled!, configuration()) else {
            throw Refusal.unsupported("Core ML places no layer of this network on the Neural Engine; see coreml-cpu")
        }
        device = "ane"
    }

    private func configuration() -> MLModelConfiguration {
        let configuration = MLModelConfiguration()
        configuration.computeUnits = setup.device == "ane" ? .cpuAndNeuralEngine : .cpuOnly
        return configuration
    }

    func load(_ weights: [[Float]]) throws {
        update?.cancel()
        if let old = compiled { try? FileManager.default.removeItem(at: old) }
        let model = try compileModel(setup, weights: weights)
        compiled = model
        if setup.task == "train" {
            update = try Update(model: model, configuration: configuration(), samples: samples, batch: setup.batch)
        } else {
            predictor = try MLModel(contentsOf: model, configuration: configuration())
        }
    }

    func train(_ batches: [[Int32]]) throws { try loaded(update).train(batches) }

    func infer(_ batches: [[Int32]]) throws -> [[Float]] {
        let model = try loaded(predictor)
        var logits: [[Float]] = []
        for batch in batches {
            let inputs = MLArrayBatchProvider(array: batch.map { samples[Int($0)] })
            let outputs = try model.predictions(fromBatch: inputs)
            var rows: [Float] = []
            for row in 0..<outputs.count {
                rows += try floats(outputs.features(at: row).featureValue(for: "logits")?.multiArrayValue)
            }
            logits.append(rows)
        }
        return logits
    }

    func save() throws -> [[Float]] {
        let model = try loaded(update).model
        var weights: [[Float]] = []
        for (index, layer) in setup.layers.enumerated() where layer.type == "dense" || layer.type == "conv" {
            for key in [MLParameterKey.weights, MLParameterKey.biases] {
                let value = try model.parameterValue(for: key.scoped(to: "layer\(index)"))
                try weights.append(floats(value as? MLMultiArray))
            }
        }
        return weights
    }

    private func loaded<Value>(_ value: Value?) throws -> Value {
        guard let value = value else { throw Refusal.error("no model is loaded for this task") }
        return value
    }

    private func floats(_ array: MLMultiArray?) throws -> [Float] {
        guard let array = array else { throw Refusal.error("Core ML gave no array") }
        return MLShapedArray<Float>(converting: array).scalars
    }
}
