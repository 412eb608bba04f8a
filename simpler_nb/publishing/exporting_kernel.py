"""Sets up the kernel that runs a lesson for export. It avoids nbconvert, which takes seconds to import."""

import math
from itertools import product
from typing import Any

from simpler_nb.frontends.notebook.cells import tracker

SET_UP = f"import {__name__}; {__name__}.show_offline_forms()"
EVERY_SETTING = "application/vnd.simpler-nb.settings+json"
MOST_SETTINGS = 500  # of the controls of one `interact`, taken together
_TENSOR_BYTES = 2 << 20


def show_offline_forms() -> None:
    """Display each debugger as its offline form, and each `interact` as its outputs for every setting."""
    from IPython.core.getipython import get_ipython
    from ipywidgets import interactive

    from simpler_nb.render.debugger.export import embedded
    from simpler_nb.render.debugger.widget import Debugger

    def offline(debugger: Debugger) -> dict[str, str]:
        return {"text/html": embedded(debugger._session, _TENSOR_BYTES, (debugger.position, debugger.selection))}

    tracker.unsaid.clear()  # advice on running cells again is not for a page
    shell: Any = get_ipython()
    shell.display_formatter.mimebundle_formatter.for_type(Debugger, offline)
    shell.display_formatter.mimebundle_formatter.for_type(interactive, _every_setting)


def _every_setting(widget: Any) -> dict[str, Any]:
    """Call an interactive function with every setting of its controls, or with fewer if those are too many."""
    fixed = {control._kwarg: control.get_interact_value() for control in widget.kwargs_widgets}
    controls = [control for control in widget.kwargs_widgets if control in widget.children]
    options, chosen = [_options(control) for control in controls], [_label(control) for control in controls]
    remark = ""
    while math.prod(map(len, options)) > MOST_SETTINGS:
        widest = max(range(len(options)), key=lambda at: len(options[at]))
        options[widest] = {chosen[widest]: options[widest][chosen[widest]]}
        remark = f"A page holds at most {MOST_SETTINGS} settings, so some of these menus have only one."
    names = [control._kwarg for control in controls]
    settings = product(*(each.values() for each in options))
    outputs = [_outputs_of(widget.f, fixed | dict(zip(names, values, strict=True))) for values in settings]
    _outputs_of(widget.f, fixed)  # so that later cells see what the first setting leaves behind
    menus = {control.description or control._kwarg: list(each) for control, each in zip(controls, options, strict=True)}
    return {EVERY_SETTING: {"menus": menus, "chosen": chosen, "outputs": outputs, "remark": remark}}


def _options(control: Any) -> dict[str, Any]:
    """Return the values that a control can take, by their labels. Of a text field, only the current one is known."""
    current = control.get_interact_value()
    options: dict[str, Any] = {}
    if isinstance(getattr(control, "index", None), int):
        options = dict(zip(control._options_labels, control._options_values, strict=True))
    elif isinstance(current, bool):
        options = {"False": False, "True": True}
    elif isinstance(current, int | float) and getattr(control, "step", None) and not hasattr(control, "base"):
        steps = math.floor((getattr(control, "max", current) - getattr(control, "min", current)) / control.step + 1e-9)
        values = (getattr(control, "min", current) + nth * control.step for nth in range(min(steps, MOST_SETTINGS) + 1))
        options = {f"{value:.10g}": value for value in values}
    return options | {_label(control): current}


def _label(control: Any) -> str:
    value = control.get_interact_value()
    return str(getattr(control, "label", None) or (f"{value:.10g}" if type(value) in (int, float) else value))


def _outputs_of(function: Any, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """Call a function, and return what it prints, displays and returns, in the form of a notebook's outputs."""
    from IPython.display import display
    from IPython.utils.capture import capture_output
    from ipywidgets.widgets.interaction import show_inline_matplotlib_plots

    with capture_output() as captured:
        try:
            result = function(**arguments)
            show_inline_matplotlib_plots()
            if result is not None:
                display(result)
        except Exception as error:
            print(f"{type(error).__name__}: {error}")
    return [{"text": captured.stdout + captured.stderr}, *({"data": output.data} for output in captured.outputs)]
