# What `fsl demo` trains: half the paper's width, on the small videos that it writes.
_base_ = "ssa_rot_hmdb.py"
data = dict(type="folder")
preprocess = dict(frames=8, size=32)
model = dict(encoder=dict(backbone=dict(channels=32)), head=dict(channels=32))
train_cfg = dict(max_iters=150, val_interval=75)
val_cfg = dict(episodes=50)
test_cfg = dict(episodes=100)
param_scheduler = [dict(type="CosineAnnealingLR")]
