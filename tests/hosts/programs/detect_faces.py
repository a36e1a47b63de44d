"""detect_faces.py MODEL RUNS: runs MediaPipe's face detector on a portrait, and prints faces."""

import sys
from pathlib import Path

import matplotlib  # MediaPipe depends on it, and it has the portrait.
import mediapipe
from mediapipe.tasks.python import vision

portrait = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
image = mediapipe.Image.create_from_file(str(portrait))
with vision.FaceDetector.create_from_model_path(sys.argv[1]) as detector:
    for _ in range(int(sys.argv[2])):
        print(detector.detect(image).detections)
