_base_ = "ssa_rot_hmdb.py"
data = dict(type="utd_mhad")
train_cfg = dict(max_iters=2000, val_interval=200)
param_scheduler = [dict(type="StepLR", step_size=1000, gamma=0.5)]
