# What the harness asks of a runner: the data, the network and its training.

"One tensor of a layer."
struct Slot
    name::String  # within its layer, such as `weight`, `running_var` or `query.bias`
    shape::Dims
    index::Int  # its place, from 1, among the weights that `load!` takes and `save` gives
    trained::Bool  # false for running statistics
    decays::Bool  # AdamW's weight decay applies to it
end

"A layer, with its shapes for one sample. A field that does not concern its type is zero or empty."
Base.@kwdef struct Layer
    type::String
    input::Dims
    output::Dims
    kernel::Int = 0
    stride::Int = 0
    padding::Int = 0
    bias::Bool = false
    heads::Int = 0
    vocabulary::Int = 0
    epsilon::Float64 = 0
    momentum::Float64 = 0  # the batch's share in batch norm's running statistics
    body::Vector{Layer} = Layer[]
    shortcut::Vector{Layer} = Layer[]
    tensors::Vector{Slot} = Slot[]
end

"`sgd`, with the setup's `momentum`; or `adamw`, with these."
Base.@kwdef struct Optimizer
    name::String = "sgd"
    betas::NTuple{2,Float64} = (0, 0)
    epsilon::Float64 = 0
    weight_decay::Float64 = 0
end

struct Setup
    runner::String
    options::Dict{String,String}
    device::String
    precision::String
    threads::Int
    task::String
    batch::Int
    batch_varies::Bool
    shuffle::Bool
    learning_rate::Float64
    momentum::Float64
    images::Matrix{Float32}  # one column per sample; for text, a window's tokens as whole numbers
    labels::Vector{Int32}  # one per sample; for text, the next token at each place, window after window
    shape::Dims
    classes::Int
    layers::Vector{Layer}
    parameters::Vector{Dims}
    optimizer::Optimizer
    context::Int  # the length of a window of text; 0 for images
end

"Every layer, those inside a residual too, in the order of their tensors."
walk(layers) = Layer[inner for layer in layers for inner in [layer; walk([layer.body; layer.shortcut])]]

"All tensors, in the order of `parameters`."
tensors(setup::Setup) = Slot[slot for layer in walk(setup.layers) for slot in layer.tensors]

reversed(shape) = Dims(reverse(shape))
read_array(file, T, shape) = read!(file, Array{T}(undef, shape))

"The message's values for the fields of a type, as keyword arguments."
known(T, message) = (name => message[String(name)] for name in fieldnames(T) if haskey(message, String(name)))

Slot(x::Dict) = Slot(x["name"], reversed(x["shape"]), x["index"] + 1, x["trained"], x["decays"])
Optimizer(x::Dict) = Optimizer(; known(Optimizer, x)..., betas = Tuple(get(x, "betas", (0, 0))))

function Layer(x::Dict)
    input, output, tensors = reversed(x["input"]), reversed(x["output"]), map(Slot, x["tensors"])
    body, shortcut = map(Layer, get(x, "body", [])), map(Layer, get(x, "shortcut", []))
    return Layer(; known(Layer, x)..., input, output, body, shortcut, tensors)
end

function Setup(request::Dict)
    context, count = request["context"], request["count"]
    images = read_array(request["images"], Float32, (prod(request["shape"]), count))
    context > 0 && (images .+= 1)
    read = Dict{String,Any}(
        "images" => images,
        "labels" => read_array(request["labels"], Int32, count * max(context, 1)) .+ Int32(1),
        "shape" => reversed(request["shape"]),
        "layers" => map(Layer, request["layers"]),
        "parameters" => map(reversed, request["parameters"]),
        "optimizer" => Optimizer(request["optimizer"]),
        "context" => context,
    )
    fields = merge(request, read)
    return Setup((fields[String(name)] for name in fieldnames(Setup))...)
end
