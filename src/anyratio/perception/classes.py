"""The perception network's classes and keypoints, in the order of its output channels."""

from anyratio.core.detections import FACE_LABEL, KEYPOINT_NAMES

_COCO_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
    "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,"
    "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,"
    "oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
CLASS_NAMES = (*_COCO_NAMES.split(","), "head", "animal head", FACE_LABEL)
PERSON, HEAD, ANIMAL_HEAD, FACE = 0, 80, 81, 82
ANIMALS = (*range(CLASS_NAMES.index("bird"), CLASS_NAMES.index("giraffe") + 1), 77)  # teddy bear

KEYPOINT_COUNT = len(KEYPOINT_NAMES)
HEAD_KEYPOINT_COUNT = 3  # the nose and both eyes
MIRRORED_KEYPOINTS = (0, *(index + (1 if index % 2 else -1) for index in range(1, KEYPOINT_COUNT)))
