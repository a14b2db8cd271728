# OTAM, fine-tuning the last stage of a pretrained ResNet-50. For Bi-MHM, set model.head.type.
_base_ = "trx_resnet50_jhmdb.py"
model = dict(encoder=dict(frozen_stages=3), head=dict(type="OTAMHead"))
augment = [dict(type="RandomResizedCrop", scale=(0.6, 1.0)), dict(type="TemporalCrop")]
