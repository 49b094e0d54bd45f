"""What the page does when the clinician acts. Any change withdraws the confirmation."""

from collections.abc import Callable, Container
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from burnfed.client.bedside.layout import PHOTO_FIELDS, Layout, Slot
from burnfed.client.bedside.rendering import fragment
from burnfed.client.bedside.review import Review
from burnfed.client.bedside.saving import save_case
from burnfed.client.bedside.visit import Stroke, Upload, Viewing, Visit
from burnfed.shared.bundle.model import Model
from burnfed.shared.clinical.body import require_plausible
from burnfed.shared.clinical.fluids import Childhood, FluidPlan
from burnfed.shared.errors import BurnfedError, InputError

Values = dict[Any, Any]
"""By component: what Gradio passes to a handler, and takes back."""

_FORGET_AFTER_S = 2 * 3600


class Page:
    def __init__(self, models: dict[str, Model], data: Path | None, childhood: Childhood) -> None:
        self.models, self.data, self.childhood = models, data, childhood
        # Uploads are deleted as they arrive. The sweep is for one whose page was closed on the way.
        with gr.Blocks(
            title="Burn assessment", analytics_enabled=False, delete_cache=(60, 300)
        ) as self.blocks:
            self.visit = gr.State(Visit(), time_to_live=_FORGET_AFTER_S)
            self.ui = Layout(list(models), can_save=data is not None)
            self._wire()

    def _wire(self) -> None:
        ui = self.ui
        viewing = [ui.fields[name] for name in ("model", "scale", "palm")]
        self._on([field.input for field in viewing], self._redraw, busy=True)
        others = [field.change for field in ui.fields.values() if field not in viewing]
        self._on(others, self._estimate, trigger_mode="always_last")
        for button in (ui.add_burns, ui.add_hand):
            self._on([button.upload], partial(self._add, button), button, busy=True)
        for place, slot in self._slots():
            self._on([slot.remove.click], partial(self._remove, place))
            self._on([slot.board.edit], self._brush_for(place))
        self._on([ui.adopt.click], self._adopt)
        self._on([ui.confirm.click], self._confirm)
        self._on([ui.save.click], self._save)
        self._on([ui.restart.click], self._forget).then(None, js="() => location.reload()")
        ui.print.click(None, js="() => window.print()")

    def _on(
        self,
        triggers: list[Any],
        handler: Callable[..., Values],
        *extra: Any,
        busy: bool = False,
        **settings: Any,
    ) -> Any:
        """Handlers take turns, so strokes are applied in the order in which they were drawn."""
        ui = self.ui
        shown = [ui.result, ui.summary, ui.saved, ui.adopt, ui.print, ui.save, ui.add_hand]
        slots = [part for _, slot in self._slots() for part in (slot.frame, slot.board)]
        return gr.on(
            triggers,
            handler,
            inputs={self.visit, *ui.fields.values(), *extra},
            outputs=[self.visit, *shown, *slots, *ui.fields.values()],
            show_progress="minimal" if busy else "hidden",
            show_progress_on=ui.result,
            concurrency_id="page",
            api_visibility="private",
            **{"trigger_mode": "multiple", **settings},
        )

    def _slots(self) -> list[tuple[int | None, Slot]]:
        return [*enumerate(self.ui.burns), (None, self.ui.hand)]

    def _review(self, values: Values) -> Review:
        form = {name: values[field] for name, field in self.ui.fields.items()}
        viewing = Viewing(self.models[form["model"]], form["scale"], "palm" if form["palm"] else "hand")
        values[self.visit].look(viewing)
        return Review(values[self.visit], viewing, form)

    def _estimate(self, values: Values) -> Values:
        ui, review = self.ui, self._review(values)
        if review.form == review.visit.confirmed:  # The last keystroke arrived after the confirmation.
            return {self.visit: review.visit}
        review.visit.confirmed = None
        return {
            self.visit: review.visit,
            ui.result: fragment("result", review.outcome),
            ui.adopt: gr.Button(interactive=review.assessment is not None),
            **dict.fromkeys((ui.summary, ui.saved), ""),
            **{button: gr.Button(interactive=False) for button in (ui.print, ui.save)},
        }

    def _redraw(self, values: Values, changed: Container[Upload] | None = None) -> Values:
        """Sending a photo again is slow on a phone, so only the `changed` ones are, where that is known."""
        values[self.visit].confirmed = None
        review, changes = self._review(values), self._estimate(values)
        scale = review.viewing.scale
        for place, slot in self._slots():
            upload = _upload_at(review.visit, place) if place is not None or scale == "hand-photo" else None
            if upload is None or changed is None or upload in changed:
                changes[slot.frame] = gr.Column(visible=upload is not None)
                changes[slot.board] = fragment("board", upload, review.sightings(upload)) if upload else ""
        return changes | {
            self.ui.add_hand: gr.UploadButton(visible=scale == "hand-photo"),
            self.ui.fields["marker"]: gr.Textbox(visible=scale == "marker"),
            self.ui.fields["palm"]: gr.Checkbox(visible=scale != "marker"),
        }

    def _add(self, button: gr.UploadButton, values: Values) -> Values:
        is_hand = button is self.ui.add_hand
        paths = list(map(Path, [values[button]] if is_hand else values[button]))
        try:
            return self._redraw(values, values[self.visit].take(paths, is_hand))
        except InputError as error:
            gr.Warning(str(error))
            return self._estimate(values)

    def _remove(self, place: int | None, values: Values) -> Values:
        if place is None:
            values[self.visit].hand, emptied = None, {"hand-distance": "", "same-distance": False}
        else:
            values[self.visit].burns.pop(place, None)
            emptied = {f"{name}-{place}": "" for name in PHOTO_FIELDS}
        return self._redraw(values, []) | {self.ui.fields[name]: empty for name, empty in emptied.items()}

    def _brush_for(self, place: int | None) -> Callable[..., Values]:
        def brush(values: Values, event: gr.EventData) -> Values:
            upload = _upload_at(values[self.visit], place)
            if upload and (picture := upload.pictures.get(event.task)):
                if event.stroke is None:
                    picture.undo()
                else:
                    picture.brush(Stroke.model_validate(event.stroke))
            return self._redraw(values, [upload] if upload else [])

        return brush

    def _adopt(self, values: Values) -> Values:
        found = self._review(values).assessment
        return {self.ui.fields["tbsa"]: f"{found.deeper_tbsa:.2f}" if found else ""}

    def _confirm(self, values: Values) -> Values:
        ui, review = self.ui, self._review(values)
        try:
            if (tbsa := review.number("tbsa")) is None:
                raise InputError("Type the %TBSA for fluids, or use the estimate.")
            require_plausible("burn", tbsa)
        except InputError as error:
            return {ui.summary: fragment("message", str(error), "refusal")}
        plan: FluidPlan | str
        try:
            plan = review.fluids(self.childhood)
        except InputError as error:
            plan = str(error)
        seen = [each for upload in review.visit.uploads(review.viewing) for each in review.sightings(upload)]
        shown = self._estimate(values)
        review.visit.confirmed = review.form
        return shown | {
            ui.summary: fragment("summary", review, plan, seen, datetime.now().astimezone()),
            ui.print: gr.Button(interactive=True),
            ui.save: gr.Button(interactive=review.assessment is not None),
        }

    def _save(self, values: Values) -> Values:
        review = self._review(values)
        if self.data is None or review.assessment is None or review.form != review.visit.confirmed:
            return self._estimate(values)
        uploads = review.visit.uploads(review.viewing)
        depths = [wound.depth for wound in review.assessment.wounds] + [None]
        photos = [
            (upload, review.sightings(upload), depth) for upload, depth in zip(uploads, depths, strict=False)
        ]
        try:
            count = save_case(self.data, review.form["patient"], photos)
        except BurnfedError as error:
            return {self.ui.saved: fragment("message", str(error), "refusal")}
        return {self.ui.saved: fragment("message", f"Saved {count} photos for training.", "done")}

    def _forget(self, _: Values) -> Values:
        return {self.visit: Visit()}


def _upload_at(visit: Visit, place: int | None) -> Upload | None:
    return visit.hand if place is None else visit.burns.get(place)
