_base_ = "proto_conv4_cub.py"
data = dict(type="cub_crop")
train_cfg = dict(max_iters=14_000)
test_cfg = dict(episodes=2000)
param_scheduler = [dict(type="CosineAnnealingLR")]
