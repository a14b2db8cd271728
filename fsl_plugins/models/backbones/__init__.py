"""Backbones: clips in, maps out."""

from .base import Backbone
from .conv import C3D, Conv4, Conv6, LeNet
from .mmaction_models import ResNet2Plus1d, ResNet3d, ResNetTSM, X3D
from .resnet12 import ResNet12
from .timm_models import DenseNet121, ResNet10, ResNet18, ResNet34, ResNet50, Timm, VGG16

__all__ = [
    "Backbone",
    "C3D",
    "Conv4",
    "Conv6",
    "DenseNet121",
    "LeNet",
    "ResNet10",
    "ResNet12",
    "ResNet18",
    "ResNet2Plus1d",
    "ResNet34",
    "ResNet3d",
    "ResNet50",
    "ResNetTSM",
    "Timm",
    "VGG16",
    "X3D",
]
