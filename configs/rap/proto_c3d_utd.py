# RAP on videos: its masks cover time as well as space.
_base_ = "../arn/proto_hmdb.py"
data = dict(type="utd_mhad")
model = dict(encoder=dict(type="RAP"), losses=dict(reward=dict(type="Reward", alpha=1e-4)))
train_cfg = dict(max_iters=2000, val_interval=200)
param_scheduler = [dict(type="StepLR", step_size=1000, gamma=0.5)]
