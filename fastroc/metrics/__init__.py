"""scikit-learn's classification metrics, with its signatures and results, on fastroc's kernels."""

from fastroc.metrics.agreement import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    confusion_matrix,
    matthews_corrcoef,
)
from fastroc.metrics.areas import auc, average_precision_score, roc_auc_score
from fastroc.metrics.curves import confusion_matrix_at_thresholds, det_curve, precision_recall_curve, roc_curve
from fastroc.metrics.losses import brier_score_loss, log_loss
from fastroc.metrics.rates import (
    f1_score,
    fbeta_score,
    multilabel_confusion_matrix,
    npv_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    specificity_score,
)
from fastroc.metrics.summary import classification_report

__all__ = [
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "f1_score",
    "fbeta_score",
    "log_loss",
    "matthews_corrcoef",
    "multilabel_confusion_matrix",
    "npv_score",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "specificity_score",
]
