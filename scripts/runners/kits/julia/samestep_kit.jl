"""
The runner protocol for Julia (docs/protocol.md). Needs only the standard library.

Julia's arrays are column-major, so every shape is the protocol's in reverse: an image is (column, row, channel),
a dense weight is (in, out), and a convolution's is (column, row, in, out). A sequence is (width, place).
Indices, labels, tokens and a tensor's `index` count from 1.

A runner is a type with a constructor that takes a `Setup`, and methods of `describe`, `load!`, `train!`, `infer` and
`save`. Each of them returns once the device has finished.

`Slot`, `Optimizer`, `walk` and `tensors` are not exported, since frameworks use such names too.
"""
module SamestepKit

export Layer, Setup, Unavailable, Unsupported, serve

include("json.jl")
include("setup.jl")

"The framework cannot do this cell."
struct Unsupported <: Exception
    reason::String
end

"This host cannot do this cell."
struct Unavailable <: Exception
    reason::String
end

"`describe(runner)`: a named tuple of `version` and `device`, and optionally `device_name` and `details`."
function describe end

"`load!(runner, weights)`: takes these weights, and sets the optimiser's state to zero."
function load! end

"`save(runner)`: the weights in host memory, in the order and layout in which they were loaded."
function save end

"One step for each column of indices."
train!(runner, batches) = throw(Unsupported("this runner does not train"))

"The logits of each column of indices, in host memory: a vector of (class, sample) or (class, place, sample) arrays."
infer(runner, batches) = throw(Unsupported("this runner does not infer"))

"Peak bytes on the accelerator, if the framework tells."
device_memory(runner) = nothing

write_floats(path, tensors) = open(file -> foreach(x -> write(file, convert(Array{Float32}, x)), tensors), path, "w")

function answer(runner, setup::Setup, request::Dict)
    verb = request["verb"]
    if verb == "load"
        load!(runner, open(file -> [read_array(file, Float32, shape) for shape in setup.parameters], request["path"]))
    elseif verb == "save"
        write_floats(request["path"], save(runner))
    elseif verb == "memory"
        used = device_memory(runner)
        isnothing(used) || return Dict("device_mb" => used / 2^20)
    elseif verb in ("train", "infer")
        batches = read_array(request["path"], Int32, (request["batch"], request["steps"])) .+ Int32(1)
        result = (verb == "train" ? train! : infer)(runner, batches)
        verb == "infer" && !isnothing(request["out"]) && write_floats(request["out"], result)
    else
        throw(Unsupported("unknown verb $(repr(verb))"))
    end
    return Dict()
end

refusal(error::Unsupported) = Dict("unsupported" => error.reason)
refusal(error::Unavailable) = Dict("unavailable" => error.reason)
function refusal(error)
    showerror(stderr, error, catch_backtrace())
    println(stderr)
    return Dict("error" => first(split(sprint(showerror, error), '\n')))
end

"Answers the harness until it closes the channel."
function serve(make_runner)
    runner = setup = nothing
    for line in eachline(stdin)
        reply = try
            request = Json.decode(line)
            if request["verb"] == "setup"
                setup = Setup(request)
                runner = make_runner(setup)
                Dict(String(name) => value for (name, value) in pairs(describe(runner)))
            else
                answer(runner, setup, request)
            end
        catch error
            refusal(error)
        end
        println(CHANNEL, Json.encode(reply))
        flush(CHANNEL)
    end
end

# The channel is taken when the kit is included, and standard output joins standard error.
const CHANNEL = fdio(@ccall dup(1::Cint)::Cint)
redirect_stdout(stderr)

end
