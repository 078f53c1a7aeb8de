"""The three losses as their papers state them, through timm's own blocks, with no work saved.

They run on a method's weights. The tests hold the fast paths equal to them, and the benchmark times them.
"""

import torch
import torch.nn.functional as F


def rows(tokens, places):
    return torch.take_along_dim(tokens, places[..., None], 1)


def mae_loss(method, images, order):
    net, decoder, side = method.backbone.net, method.decoder, method.patch
    batch, patches = order.shape
    restore = order.argsort(1)

    tokens = rows(net.patch_embed(images) + net.pos_embed[:, 1:], order[:, : method.visible])
    tokens = torch.cat([(net.cls_token + net.pos_embed[:, :1]).expand(batch, -1, -1), tokens], 1)
    tokens = decoder.embed(net.norm(net.blocks(tokens)))
    filled = torch.cat([tokens[:, 1:], decoder.mask_token.expand(batch, patches - method.visible, -1)], 1)
    tokens = torch.cat([tokens[:, :1], rows(filled, restore)], 1) + decoder.positions_1NE
    for block in decoder.blocks:
        tokens = block(tokens)
    predicted = decoder.predict(decoder.norm(tokens))[:, 1:]

    targets = F.unfold(images, side, stride=side).view(batch, 3, side**2, patches).permute(0, 3, 2, 1).flatten(2)
    if method.config.mae.normalise_targets:
        targets = (targets - targets.mean(2, keepdim=True)) / (targets.var(2, keepdim=True) + 1e-6).sqrt()
    masked = restore >= method.visible
    return ((predicted - targets).square().mean(2) * masked).sum() / masked.sum()


def data2vec_loss(method, images, masked, kept):
    def block_outputs(net, tokens, kept):
        tokens, bias = torch.cat([net.cls_token.expand(len(tokens), -1, -1), tokens], 1), net.rel_pos_bias()
        for number, block in enumerate(net.blocks):
            first, second = kept[:, number].T[..., None, None] if kept is not None else (1, 1)
            tokens = tokens + first * (block.gamma_1 * block.attn(block.norm1(tokens), bias))
            tokens = tokens + second * (block.gamma_2 * block.mlp(block.norm2(tokens)))
            yield tokens[:, 1:]

    student, teacher, width = method.student.net, method.teacher.net, [method.student.width]
    with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
        top = list(block_outputs(teacher, teacher.patch_embed(images), None))[-method.config.data2vec.top_blocks :]
        targets = F.layer_norm(sum(F.layer_norm(output, width) for output in top) / len(top), width)
    for block in student.blocks:
        block.attn.attn_drop.p = method.config.data2vec.attention_dropout
    *_, last = block_outputs(
        student, torch.where(masked[..., None], method.mask_token, student.patch_embed(images)), kept
    )
    return F.smooth_l1_loss(method.head(student.norm(last)[masked]).float(), targets[masked], beta=2)


def dino_loss(method, views):
    def scores(model, images):
        embedding = model.mlp(model.backbone.net.forward_features(images).mean((2, 3)))
        return F.cosine_similarity(embedding[:, None], model.prototypes.weight, dim=2)

    with torch.no_grad():
        teacher = [((scores(method.teacher, view) - method.centre_K) / 0.04).softmax(1) for view in views[:2]]
    student = [scores(method.student, view) / 0.1 for view in views]
    pairs = [(target, guess) for t, target in enumerate(teacher) for s, guess in enumerate(student) if s != t]
    return sum(F.cross_entropy(guess, target) for target, guess in pairs) / len(pairs)


def loss(method, batch):
    """Of a batch from the loader."""
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=method.device)[..., None, None]
    views = [(batch[name] / 255 - mean) / std for name in method.inputs.views]
    if method.config.method == "mae":
        return mae_loss(method, views[0], batch["order"])
    if method.config.method == "data2vec":
        return data2vec_loss(method, views[0], batch["masked"], batch["kept"])
    return dino_loss(method, views)
