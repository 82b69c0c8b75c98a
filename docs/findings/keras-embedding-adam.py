import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np

RATE = 0.001
model = keras.Sequential([keras.layers.Embedding(1, 1, embeddings_initializer="zeros")])
model.compile(keras.optimizers.Adam(RATE), "mse")
# One token, 100 times. Whatever its gradient, Adam's first step has the size of the rate.
model.train_on_batch(np.zeros(100, "int32"), np.ones((100, 1)))
got = model.get_weights()[0].item()
print(f"due {RATE}, got {got:.3f}")
raise SystemExit(abs(got - RATE) > 0.01 * RATE)
