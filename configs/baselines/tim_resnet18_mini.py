_base_ = "simpleshot_resnet18_mini.py"
model = dict(label_smoothing=0.1, head=dict(type="TIMHead"))
