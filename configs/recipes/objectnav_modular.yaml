model: resnet50
