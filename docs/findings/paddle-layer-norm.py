import tempfile

import numpy as np
import paddle
from paddle import inference, nn

norm = nn.LayerNorm(2, bias=False)
norm.weight.set_value(np.array([2, 3], "float32"))
model, sample = nn.Sequential(norm).eval(), paddle.to_tensor([[[1.0, 2.0]]])
due = model(sample).numpy().ravel()
with tempfile.TemporaryDirectory() as folder:
    spec = [paddle.static.InputSpec(sample.shape)]
    paddle.jit.save(paddle.jit.to_static(model, input_spec=spec, full_graph=True), f"{folder}/model")
    config = inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
    config.enable_onednn()  # with disable_onednn(), the result is right
    config.disable_glog_info()
    got = inference.create_predictor(config).run([sample])[0].numpy().ravel()
print(f"due {due.round(3)}, got {got.round(3)}")
raise SystemExit(not np.allclose(got, due, atol=1e-4))
