# The paper has no recipe for this set. The schedule and augmentation were chosen on validation.
_base_ = "ssa_rot_hmdb.py"
data = dict(type="utd_mhad")
augment = [
    dict(type="RandomAffine", zoom=0.15, shift=0.06),
    dict(type="TemporalCrop", shortest=0.8),
]
train_cfg = dict(max_iters=2000, val_interval=200)
val_cfg = dict(shot=[1, 5], episodes=100)
param_scheduler = [dict(type="CosineAnnealingLR")]
