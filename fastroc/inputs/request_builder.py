"""Builds a `Request` from the arguments, once the data has shown which of its columns hold lists."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from fastroc.errors import InputError, listing
from fastroc.inputs import multilabel
from fastroc.inputs.batch import ClassName, Layout, Model, Slicing
from fastroc.inputs.classes import PROBA_ORDER_ADVICE, ClassRules, class_list, classes_from_names
from fastroc.inputs.request import FILL_IN_OR_DROP, Request
from fastroc.inputs.roles import COUNT_ROLES, SLICE_ROLES, ColumnUse

NamesByRole = Mapping[str, Sequence[Hashable]]  # the `name` of each use


class RequestBuilder(NamedTuple):
    """What the arguments say about the columns, before the data is opened."""

    uses: list[ColumnUse]
    rules: ClassRules
    drop_missing: bool
    label_is_dict: bool = False
    proba_is_dict: bool = False
    frame_columns: tuple[str, ...] | None = None  # the names of `proba`'s columns, if it is a data frame
    header: bool = True  # without one, the columns of a text file have only numbers, which say nothing of classes
    by_each: tuple[Slicing, ...] = ()
    margins: bool = False  # as in `Request`
    missing_remedy: str = FILL_IN_OR_DROP  # as in `Request`
    all_join_uses: tuple[ColumnUse, ...] = ()  # if `uses` are those of one side of a join: the uses of both sides

    def build(self, holds_lists: Callable[[str], bool], *, from_text: bool = False) -> Request:
        """The request for one source. `holds_lists` tells whether the column of some name has a list in each row."""
        if self.all_join_uses:
            return self._build_join_side(holds_lists, from_text)
        return self.build_whole_job(lambda use: holds_lists(use.column), from_text=from_text)

    def build_whole_job(self, holds_lists: Callable[[ColumnUse], bool], *, from_text: bool) -> Request:
        """The request for all of a job's columns. It asks by use, since both sides of a join may have one name."""
        names: dict[str, list[Hashable]] = {}
        for use in self.uses:
            names.setdefault(use.role, []).append(use.name)
        if self.label_is_dict or ("proba" in names and "label" in names and holds_lists(self.uses[0])):
            uses, heads, models = multilabel.arrange(self.uses, self.rules.classes, self.proba_is_dict, holds_lists)
            layout = self._layout(names, models, from_text)._replace(multilabel=True, heads=heads)
            return Request(tuple(uses), layout, self.rules, self.drop_missing, proba_per_class=False)
        if any(isinstance(name, tuple) for name in names.get("proba", ())):
            raise InputError("proba={model: {head: column}} needs several labels. Give each model a list column.")
        are_lists = [holds_lists(use) for use in self.uses if use.role == "proba"]
        per_class = not all(are_lists)
        if per_class and (any(are_lists) or len(are_lists) < 2):
            raise InputError(
                "proba needs the probability of every class: {class: column} for two or more classes, or a "
                "list column or 2-D array for each model. Pass a single column of scores as score."
            )
        classes = self._proba_classes(names.get("proba", []), per_class)
        by_name = classes is not None and not (per_class and self.proba_is_dict)
        if per_class:
            names["proba"] = ["proba"]  # all those columns are one model
        layout = self._layout(names, _models(names), from_text)._replace(proba_classes=classes, proba_by_name=by_name)
        return Request(
            tuple(self.uses),
            layout,
            self.rules,
            self.drop_missing,
            proba_per_class=per_class,
            margins=self.margins,
            missing_remedy=self.missing_remedy,
        )

    def _proba_classes(self, names: Sequence[Hashable], per_class: bool) -> tuple[ClassName, ...] | None:
        """The class of each column of `proba`, if the keys of its dict or the names of its columns tell them."""
        if not per_class:
            return None if self.frame_columns is None else classes_from_names(self.frame_columns, self.rules.classes)
        if self.proba_is_dict:
            return class_list(names, "proba")
        if self.header:
            return classes_from_names(list(map(str, names)), self.rules.classes)
        if self.rules.classes is None:
            raise InputError(
                f"Without a header, nothing says which class each column of proba is for. {PROBA_ORDER_ADVICE}"
            )
        return None

    def _build_join_side(self, holds_lists: Callable[[str], bool], from_text: bool) -> Request:
        """The request that reads one side of a join without checking it, and notes which columns hold lists."""
        probas = [use for use in self.all_join_uses if use.role == "proba"]
        list_roles = ("label", "proba") if probas else ()
        lists = frozenset(use.column for use in self.uses if use.role in list_roles and holds_lists(use.column))
        uses = [
            use._replace(role="labels") if use.role == "label" and use.column in lists else use for use in self.uses
        ]
        # A text file's reader takes `NA` for a missing value, unless it is among these names of classes.
        names = tuple(use.name for use in probas if isinstance(use.name, str))
        return Request(
            tuple(uses),
            self._layout({}, (), from_text)._replace(proba_classes=names),
            self.rules,
            self.drop_missing,
            proba_per_class=not any(use.role == "proba" and use.column in lists for use in uses),
            is_join_side=True,
            list_columns=lists,
        )

    def _layout(self, names: NamesByRole, models: tuple[Model, ...], from_text: bool) -> Layout:
        return Layout(
            label=self.uses[0].column,
            models=models,
            weighted="weight" in names,
            counted=any(role in names for role in COUNT_ROLES),
            clustered="cluster" in names,
            folded="folds" in names,
            by=(*_distinct_names(names, "by"), *_distinct_names(names, "compare")),
            from_text=from_text,
            by_derivations=tuple(use.derivation for use in self.uses if use.role in SLICE_ROLES),
            by_each=self.by_each,
            filters=tuple(use.condition.text for use in self.uses if use.condition),
            aggregated="trials" in names,
            compared="compare" in names,
        )


def _distinct_names(names: NamesByRole, role: str) -> tuple[str, ...]:
    """The names of one role's columns as text, which must all differ."""
    texts = tuple(map(str, names.get(role, ())))
    if len(set(texts)) < len(texts):
        raise InputError(f"{role} has a name more than once: {listing(texts)}. Give each its own, as {{name: column}}.")
    return texts


def _models(names: NamesByRole) -> tuple[Model, ...]:
    """The models. A `pred` column belongs to the `score` or `proba` of the same name, or else of the same position."""
    role = "proba" if "proba" in names else "score"
    ranked, preds = _distinct_names(names, role), _distinct_names(names, "pred")
    if not ranked:
        return tuple(Model(name, pred=place) for place, name in enumerate(preds))
    paired: Sequence[int | None]
    if not preds:
        paired = [None] * len(ranked)
    elif set(preds) == set(ranked):
        paired = [preds.index(name) for name in ranked]
    elif len(preds) == len(ranked) and all(a == b or a not in ranked for a, b in zip(preds, ranked, strict=True)):
        paired = range(len(preds))
    else:
        raise InputError(
            f"pred ({listing(preds)}) cannot be paired with {role} ({listing(ranked)}). "
            "Give both as {model: column}, with the same models."
        )
    return tuple(
        Model(name, score=place if role == "score" else None, pred=pred, proba=place if role == "proba" else None)
        for place, (name, pred) in enumerate(zip(ranked, paired, strict=True))
    )
