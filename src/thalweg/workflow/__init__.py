"""From a table to a validated model, and from a model to predictions and scores. Nothing here prints."""

from thalweg.tables.reading import Files
from thalweg.workflow.clustering import describe_clusters, prepare_clusters
from thalweg.workflow.end_to_end import fit_table
from thalweg.workflow.options import Options
from thalweg.workflow.outputs import STDOUT, check_outputs
from thalweg.workflow.predicting import batches_for, evaluate, load_model, predict
from thalweg.workflow.preparation.dataset import Dataset, prepare
from thalweg.workflow.training.steps import train

__all__ = [
    "STDOUT",
    "Dataset",
    "Files",
    "Options",
    "batches_for",
    "check_outputs",
    "describe_clusters",
    "evaluate",
    "fit_table",
    "load_model",
    "predict",
    "prepare",
    "prepare_clusters",
    "train",
]
