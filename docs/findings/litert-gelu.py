import tensorflow as tf


@tf.function(input_signature=[tf.TensorSpec([2, 4])])
def network(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(tf.nn.gelu(x))  # it converts without the ReLU


try:
    tf.lite.TFLiteConverter.from_concrete_functions([network.get_concrete_function()]).convert()
except Exception as error:
    print("due a model, got:", next(line for line in str(error).splitlines() if "Custom ops:" in line))
    raise SystemExit(1) from None
