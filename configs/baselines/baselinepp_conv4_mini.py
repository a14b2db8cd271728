_base_ = "baseline_conv4_mini.py"
model = dict(cosine=2, class_norms=True, head=dict(type="CosineHead"))
