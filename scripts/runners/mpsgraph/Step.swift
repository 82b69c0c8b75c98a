import Foundation
import MetalPerformanceShaders
import MetalPerformanceShadersGraph

/// The rows of the data set that a batch's indices name.
struct Gather {
    let graph = MPSGraph()
    let allImages, allTargets, indices, images, targets: MPSGraphTensor

    init(_ setup: Setup) {
        allImages = graph.input([setup.count, setup.shape.product])
        allTargets = graph.input([setup.count, setup.classes])
        indices = graph.input([setup.batch], .int32)
        images = graph.rows(of: allImages, at: indices)
        targets = graph.rows(of: allTargets, at: indices)
    }
}

/// One step as a pure graph: a batch and the state go in, and the next state comes out.
///
/// MPSGraph's autodiff is reported to abort on a loss that depends on an integer placeholder. So training has a graph
/// apart from the gather's, and takes the batch through placeholders. Inference continues the gather's graph.
struct Step {
    let graph: MPSGraph
    let images, targets, logits: MPSGraphTensor
    /// The weights, and in training their velocities after them.
    let state, nextState: [MPSGraphTensor]

    init(_ setup: Setup, after gather: Gather) throws {
        let training = setup.task == "train"
        let graph = training ? MPSGraph() : gather.graph
        func cast(_ x: MPSGraphTensor, _ type: MPSDataType) -> MPSGraphTensor {
            return x.dataType == type ? x : graph.cast(x, to: type, name: nil)
        }
        func scale(_ x: MPSGraphTensor, _ factor: Double) -> MPSGraphTensor {
            return graph.multiplication(x, graph.constant(factor, shape: [1], dataType: .float32), name: nil)
        }

        let images = training ? graph.input([setup.batch, setup.shape.product]) : gather.images
        let targets = training ? graph.input([setup.batch, setup.classes]) : gather.targets
        let weights = setup.parameters.map { graph.input($0) }
        let velocities = training ? setup.parameters.map { graph.input($0) } : []

        let types: [String: MPSDataType] = ["fp16": .float16, "bf16": .bFloat16]
        let type = types[setup.precision] ?? .float32
        let x = graph.reshape(cast(images, type), shape: ([setup.batch] + setup.shape).numbers, name: nil)
        let logits = try cast(graph.network(setup, on: x, weights: weights.map { cast($0, type) }), .float32)

        var nextWeights: [MPSGraphTensor] = []
        var nextVelocities: [MPSGraphTensor] = []
        if training {
            // The label is spelled this way in the framework.
            let sum = graph.softMaxCrossEntropy(logits, labels: targets, axis: -1, reuctionType: .sum, name: nil)
            let gradients = graph.gradients(of: scale(sum, 1 / Double(setup.batch)), with: weights, name: nil)
            for (weight, velocity) in zip(weights, velocities) {
                let next = graph.addition(scale(velocity, setup.momentum), gradients[weight]!, name: nil)
                nextVelocities.append(next)
                nextWeights.append(graph.subtraction(weight, scale(next, setup.learningRate), name: nil))
            }
        }

        self.graph = graph
        self.images = images
        self.targets = targets
        self.logits = logits
        self.state = weights + velocities
        self.nextState = nextWeights + nextVelocities
    }
}

extension MPSGraph {
    func input(_ shape: [Int], _ type: MPSDataType = .float32) -> MPSGraphTensor {
        return placeholder(shape: shape.numbers, dataType: type, name: nil)
    }

    func rows(of data: MPSGraphTensor, at indices: MPSGraphTensor) -> MPSGraphTensor {
        return gather(withUpdatesTensor: data, indicesTensor: indices, axis: 0, batchDimensions: 0, name: nil)
    }

    func network(_ setup: Setup, on input: MPSGraphTensor, weights: [MPSGraphTensor]) throws -> MPSGraphTensor {
        var x = input
        var rest = weights[...]
        for layer in setup.layers {
            switch layer.type {
            case "dense":
                let weight = transposeTensor(rest.removeFirst(), dimension: 0, withDimension: 1, name: nil)
                x = matrixMultiplication(primary: x, secondary: weight, name: nil)
                x = addition(x, rest.removeFirst(), name: nil)
            case "conv":
                let descriptor = MPSGraphConvolution2DOpDescriptor(
                    strideInX: layer.stride, strideInY: layer.stride, dilationRateInX: 1, dilationRateInY: 1, groups: 1,
                    paddingLeft: layer.padding, paddingRight: layer.padding,
                    paddingTop: layer.padding, paddingBottom: layer.padding,
                    paddingStyle: .explicit, dataLayout: .NCHW, weightsLayout: .OIHW)!
                x = convolution2D(x, weights: rest.removeFirst(), descriptor: descriptor, name: nil)
                let perChannel: [Int] = [1, layer.output[0], 1, 1]
                x = addition(x, reshape(rest.removeFirst(), shape: perChannel.numbers, name: nil), name: nil)
            case "maxpool":
                let descriptor = MPSGraphPooling2DOpDescriptor(
                    kernelWidth: layer.kernel, kernelHeight: layer.kernel, strideInX: layer.kernel,
                    strideInY: layer.kernel, paddingStyle: .TF_VALID, dataLayout: .NCHW)!
                x = maxPooling2D(withSourceTensor: x, descriptor: descriptor, name: nil)
            case "relu":
                x = reLU(with: x, name: nil)
            case "tanh":
                x = self.tanh(with: x, name: nil)
            case "flatten":
                x = reshape(x, shape: ([setup.batch] + layer.output).numbers, name: nil)
            default:
                throw Refusal.unsupported("there is no \(layer.type) layer")
            }
        }
        return x
    }
}
