"""The GroupNorm ResNets of OVRL and PIRLNav, under timm's key names. timm's own class fixes the stem at 64 channels.

B images, C channels, H and W pixels or cells.
"""

from functools import partial

from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck

from ovrl.models.names import ResNetShape


class GroupNormResNet(nn.Module):
    def __init__(self, shape: ResNetShape, in_channels: int) -> None:
        super().__init__()
        norm = partial(nn.GroupNorm, shape.base_width // 2)
        self.conv1 = nn.Conv2d(in_channels, shape.base_width, 7, stride=2, padding=3, bias=False)
        self.bn1 = norm(shape.base_width)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.stage_names = [f"layer{number + 1}" for number in range(len(shape.blocks))]

        channels = shape.base_width
        for number, (name, count) in enumerate(zip(self.stage_names, shape.blocks, strict=True)):
            planes, stride = shape.base_width * 2**number, 2 if number else 1
            wide = planes * Bottleneck.expansion
            shortcut = nn.Sequential(nn.Conv2d(channels, wide, 1, stride, bias=False), norm(wide))
            first = Bottleneck(channels, planes, stride, shortcut, norm_layer=norm)
            rest = [Bottleneck(wide, planes, norm_layer=norm) for _ in range(count - 1)]
            self.add_module(name, nn.Sequential(first, *rest))
            channels = wide
        self.num_features = channels
        self.stage_widths = [channels >> later for later in reversed(range(len(shape.blocks)))]

        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(module, Bottleneck):
                nn.init.zeros_(module.bn3.weight)

    def stages(self, images_BCHW: Tensor) -> list[Tensor]:
        maps = [self.maxpool(self.bn1(self.conv1(images_BCHW)).relu())]
        for name in self.stage_names:
            maps.append(self.get_submodule(name)(maps[-1]))
        return maps[1:]

    def forward_features(self, images_BCHW: Tensor) -> Tensor:
        return self.stages(images_BCHW)[-1]
