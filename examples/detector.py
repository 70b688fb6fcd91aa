"""Train a one-stage detector to put a box around each nucleus, and compare it with the best threshold."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

import puzzlelib as pz
from puzzlelib import modules as nn
from puzzlelib import optim, vision

DATA = Path(__file__).parent / "data"
CROP, BATCH, STRIDE, ANCHOR = 64, 8, 4, 20


class Detector(nn.Module):
    """Each cell has a square anchor. It gives a logit, and the box that it makes of the anchor."""

    def __init__(self):
        layers = []
        for before, after, stride in (1, 16, 2), (16, 32, 2), (32, 32, 1), (32, 32, 1), (32, 32, 1):
            layers += nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()
        self.layers = nn.Sequential(*layers, nn.Conv2d(32, 5, 3, padding=1))

    def forward(self, images):
        maps = self.layers(images)
        cells = maps.reshape(maps.shape[0], 5, -1).swapaxes(1, 2)
        y, x = (np.indices(maps.shape[2:]).reshape(2, -1) + 0.5) * STRIDE
        centres, reach = np.stack([x, y, x, y], 1), np.array([-0.5, -0.5, 0.5, 0.5]) * ANCHOR
        centres, reach, anchors = (pz.to_device(v, np.float32) for v in (centres, reach, centres + reach))
        logits = cells[..., 0] - 3  # most cells are background
        return logits, centres + reach * cells[..., 1:].exp(), anchors


def detection_loss(outputs, truth):
    """An anchor answers for a true box if it overlaps that almost as well as any anchor does."""
    logits, boxes, anchors = outputs
    overlaps = vision.box_iou(anchors, truth)  # (batch, anchors, true boxes)
    fits = overlaps / overlaps.max(1, keepdims=True).clip(0.1)
    positive = fits.max(2) > 0.75
    wanted = truth[pz.arange(truth.shape[0])[:, None], fits.argmax(2)]
    hits = vision.box_iou(boxes[..., None, :], wanted[..., None, :])[..., 0, 0]
    misses = pz.where(positive, 1 - hits, 0)  # selecting by the mask would wait for its count
    focal = vision.sigmoid_focal_loss(logits, positive, reduction="sum")
    return (focal + misses.sum()) / positive.sum().clip(1)


def random_crops(image, boxes, random):
    """Mirrored, turned and dimmed at random. Boxes outside a crop have no area, and so match nothing."""
    crops, truth = [], []
    for top, left in random.integers(np.subtract(image.shape, CROP - 1), size=(BATCH, 2)):
        crop, own = image[top : top + CROP, left : left + CROP], (boxes - [left, top] * 2).clip(0, CROP)
        if random.integers(2):
            crop, own = crop.T, own[:, [1, 0, 3, 2]]
        for _ in range(random.integers(4)):
            crop, own = np.rot90(crop), own[:, [1, 2, 3, 0]] * [1, -1, 1, -1] + [0, CROP] * 2
        crops.append(crop[None] * random.uniform(0.6, 1.6))
        truth.append(own)
    return np.float32(crops), np.float32(truth)


def detect(net, image):
    """Boxes and their probabilities, the likeliest first."""
    with pz.no_grad():
        logits, boxes, _ = pz.compile(net.eval())(pz.to_device(image[None, None]))
        scores, best = pz.topk(logits[0].sigmoid(), 1000)
        likely = scores > 0.05
        boxes, scores = boxes[0][best[likely]], scores[likely]
        kept = vision.nms(boxes, scores, iou_threshold=0.35)
        return boxes[kept].get(), scores[kept].get()


def blobs(mask, usual_area):
    """The boxes of connected pixels, those nearest to the usual area first."""
    unseen, boxes = set(map(tuple, np.argwhere(mask.T).tolist())), []
    while unseen:
        blob = [unseen.pop()]
        for x, y in blob:
            blob += (near := unseen & {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)})
            unseen -= near
        boxes.append([*np.min(blob, 0), *np.max(blob, 0) + 1])
    return sorted(boxes, key=lambda box: abs(np.log(area(box) / usual_area)))


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def average_precision(ranked, truth):
    """As in Pascal VOC: a box is a hit if it is the first to overlap its nearest true one by 0.5."""
    if not len(ranked):
        return 0
    overlaps = vision.box_iou(*(pz.to_device(each, np.float32) for each in (ranked, truth))).get()
    matches, first = np.unique(np.where(overlaps.max(1) >= 0.5, overlaps.argmax(1), -1), return_index=True)
    ranks = np.sort(first[matches >= 0]) + 1
    precisions = np.arange(1, len(ranks) + 1) / ranks
    return np.maximum.accumulate(precisions[::-1]).sum() / len(truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--out", type=Path, default=Path("boxes.png"))
    options = parser.parse_args()

    picture, boxes = Image.open(DATA / "nuclei.png"), np.loadtxt(DATA / "nuclei-boxes.csv", delimiter=",")
    image, rows = np.asarray(picture, np.float32) / 64, picture.height * 3 // 4
    training, middles = boxes[boxes[:, 1] < rows], (boxes[:, 1] + boxes[:, 3]) / 2
    truth = (boxes[middles >= rows] - [0, rows] * 2).clip(0)

    pz.manual_seed(0)
    net, random = Detector(), np.random.default_rng(0)
    optimizer = optim.AdamW(net.parameters())
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, options.steps)
    trainer = pz.Trainer(net, detection_loss, optimizer, replay=True)
    for step in range(1, options.steps + 1):
        loss = trainer.step(*random_crops(image[:rows], training, random))
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss:.3f}", flush=True)

    found, scores = detect(net, image[rows:])
    picture = picture.crop((0, rows, *picture.size))
    sheet = picture.resize((2 * picture.width, 2 * picture.height)).point(lambda v: 2 * v).convert("RGB")
    for colour, drawn in ("lime", truth), ("magenta", found[scores > 0.4]):
        for box in drawn:
            ImageDraw.Draw(sheet).rectangle((2 * box).tolist(), outline=colour)
    sheet.save(options.out)
    print(f"{options.out} shows the {len(truth)} true boxes in green, and the detector's in magenta")

    # The threshold may even look at the held-out boxes.
    smooth, usual = np.asarray(picture.filter(ImageFilter.GaussianBlur(1))), np.median(area(training.T))
    best = max(average_precision(blobs(smooth > level, usual), truth) for level in range(26, 90, 2))
    ours = average_precision(found, truth)
    print(f"held-out average precision at IoU 0.5: detector {ours:.3f}, best threshold {best:.3f}")


if __name__ == "__main__":
    main()
