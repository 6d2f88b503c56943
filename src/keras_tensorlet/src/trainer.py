"""`fit`, `evaluate` and `predict`, around steps that are traced and compiled."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend import config
from keras.src.callbacks import CallbackList
from keras.src.trainers.data_adapters.array_slicing import train_validation_split
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.trainer import BaseTrainer
from keras.src.utils.python_utils import pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback

import tensorlet as tl
from keras_tensorlet.src.batches import class_weighted, epochs_of, with_text_as_tensors
from keras_tensorlet.src.ops.tensors import convert_to_tensor, shape
from tensorlet.core import nest
from tensorlet.core.errors import InvalidValueError
from tensorlet.models.objects.tensors import as_tensorflow


class _Step:
    """One of a model's steps, as a function of a batch that is traced once for each shape."""

    def __init__(self, step: Callable[[Any], Any], run_eagerly: bool) -> None:
        self._eager = lambda data: step(as_tensorflow(data))
        self._traced = None if run_eagerly else tl.function(self._eager)

    def __call__(self, data: Any) -> Any:
        data = nest.map_leaves(lambda x: None if x is None else convert_to_tensor(x), data)
        if self._traced is None:
            return self._eager(data)
        with contextlib.suppress(TypeError):
            return self._traced(data)
        # If the fault was another than a tensor used as a Python value, it comes again here.
        result = self._eager(data)
        self._traced = None
        warnings.warn(
            "The model's Python code needs the value of a tensor, so it runs op by op and is not "
            "compiled. Use keras.ops.cond in place of `if`, or pass run_eagerly=True to compile().",
            stacklevel=2,
        )
        return result


class Trainer(BaseTrainer):
    def __init__(self) -> None:
        super().__init__()
        self.train_function: Any = None
        self.test_function: Any = None
        self.predict_function: Any = None

    def train_step(self, data: Any) -> Any:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        with tl.GradientTape() as tape:
            y_pred, loss = self._forward_with_loss(x, y, sample_weight, training=True)
            loss = self.optimizer.scale_loss(loss)
        if weights := self.trainable_weights:
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        else:
            warnings.warn("The model does not have any trainable weights.", stacklevel=2)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def test_step(self, data: Any) -> Any:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred, _ = self._forward_with_loss(x, y, sample_weight, training=False)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def predict_step(self, data: Any) -> Any:
        return self._forward(unpack_x_y_sample_weight(data)[0], training=False)

    def _forward(self, x: Any, *, training: bool) -> Any:
        return self(x, training=training) if self._call_has_training_arg else self(x)

    def _forward_with_loss(self, x: Any, y: Any, sample_weight: Any, *, training: bool) -> Any:
        y_pred = self._forward(x, training=training)
        loss = self._compute_loss(x, y, y_pred, sample_weight, training=training)
        first = next(item for item in tree.flatten(x) if item is not None)
        self._loss_tracker.update_state(loss, sample_weight=shape(first)[0])
        return y_pred, loss

    def make_train_function(self, force: bool = False) -> Any:
        if force or self.train_function is None:
            self.train_function = _Step(self.train_step, self.run_eagerly)
        return self.train_function

    def make_test_function(self, force: bool = False) -> Any:
        if force or self.test_function is None:
            self.test_function = _Step(self.test_step, self.run_eagerly)
        return self.test_function

    def make_predict_function(self, force: bool = False) -> Any:
        if force or self.predict_function is None:
            self.predict_function = _Step(self.predict_step, self.run_eagerly)
        return self.predict_function

    def _callback_list(self, callbacks: Any, verbose: Any, data: Any, **options: Any) -> Any:
        if isinstance(callbacks, CallbackList):
            return callbacks
        options = {"epochs": 1, "steps": data.num_batches, "verbose": verbose} | options
        return CallbackList(callbacks, add_progbar=verbose != 0, model=self, **options)

    @filter_traceback
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (limit := config.max_epochs()) and limit < epochs:
            warnings.warn(f"Limiting epochs to {limit}", stacklevel=2)
            epochs = limit
        if validation_split and validation_data is None:
            arrays = with_text_as_tensors((x, y, sample_weight))
            (x, y, sample_weight), validation_data = train_validation_split(
                arrays, validation_split
            )
        data = epochs_of(
            x,
            y,
            sample_weight,
            class_weight,
            batch_size=batch_size,
            steps_per_epoch=steps_per_epoch,
            shuffle=shuffle,
            steps_per_execution=self.steps_per_execution,
        )
        if validation_data is not None:
            held_out = unpack_x_y_sample_weight(validation_data)
            validation = {
                **dict(zip(("x", "y", "sample_weight"), held_out)),
                "batch_size": validation_batch_size or batch_size,
            }
            validation["_batches"] = epochs_of(
                **validation,
                steps_per_epoch=validation_steps,
                steps_per_execution=self.steps_per_execution,
            )
        callbacks = self._callback_list(callbacks, verbose, data, epochs=epochs, add_history=True)

        self.make_train_function()
        self.stop_training = False
        logs: dict[str, Any] = {}
        callbacks.on_train_begin()
        for epoch in range(self._initial_epoch or initial_epoch, epochs):
            self.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            logs = self._train_epoch(data, callbacks)
            if validation_data is not None and self._should_eval(epoch, validation_freq):
                found = self.evaluate(
                    **validation, steps=validation_steps, callbacks=callbacks, return_dict=True
                )
                logs |= {f"val_{name}": value for name, value in found.items()}
            callbacks.on_epoch_end(epoch, logs)
            if self.stop_training:
                break
        if epochs > 0 and getattr(self.optimizer, "built", False):
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs)
        return self.history

    def _train_epoch(self, data: Any, callbacks: Any) -> dict[str, Any]:
        logs = {}
        for first, last, batches in data:
            callbacks.on_train_batch_begin(first)
            for batch in batches:
                logs = self.train_function(batch)
            callbacks.on_train_batch_end(last, logs)
            if self.stop_training:
                break
        return pythonify_logs(self._get_metrics_result_or_logs(logs))

    @filter_traceback
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        data = kwargs.pop("_batches", None) or epochs_of(
            x,
            y,
            sample_weight,
            batch_size=batch_size,
            steps_per_epoch=steps,
            steps_per_execution=self.steps_per_execution,
        )
        if kwargs:
            raise InvalidValueError(f"Arguments not recognized: {kwargs}")
        callbacks = self._callback_list(callbacks, verbose, data)

        self.make_test_function()
        self.stop_evaluating = False
        logs = {}
        callbacks.on_test_begin()
        self.reset_metrics()
        for first, last, batches in data:
            callbacks.on_test_batch_begin(first)
            for batch in batches:
                logs = self.test_function(batch)
            callbacks.on_test_batch_end(last, logs)
            if self.stop_evaluating:
                break
        logs = pythonify_logs(self._get_metrics_result_or_logs(logs))
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @filter_traceback
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        data = epochs_of(
            x,
            batch_size=batch_size,
            steps_per_epoch=steps,
            steps_per_execution=self.steps_per_execution,
        )
        callbacks = self._callback_list(callbacks, verbose, data)

        self.make_predict_function()
        self.stop_predicting = False
        results = []
        callbacks.on_predict_begin()
        for first, last, batches in data:
            callbacks.on_predict_batch_begin(first)
            results.append(_joined([self.predict_function(batch) for batch in batches]))
            callbacks.on_predict_batch_end(last, {"outputs": results[-1]})
            if self.stop_predicting:
                break
        callbacks.on_predict_end()
        if not results:
            raise InvalidValueError("`predict` was given no samples")
        return _joined(results)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        batch = class_weighted((x, y, sample_weight), class_weight)
        return self._reported(self.make_train_function(), batch, return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        return self._reported(self.make_test_function(), (x, y, sample_weight), return_dict)

    def _reported(self, step: Any, batch: Any, return_dict: bool) -> Any:
        self.reset_metrics()
        logs = pythonify_logs(step(batch))
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def predict_on_batch(self, x: Any) -> Any:
        return _joined([self.make_predict_function()((x,))])


def _joined(results: list[Any]) -> Any:
    """The results of several batches as one, of NumPy arrays."""

    def join(*parts: Any) -> Any:
        if parts[0] is None:
            return None
        arrays = [np.asarray(part) for part in parts]
        return np.concatenate([np.atleast_1d(x) for x in arrays]) if parts[1:] else arrays[0]

    return tree.map_structure(join, *results)
