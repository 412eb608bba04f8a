"""A lesson's Markdown as HTML that needs no other file: its images are inside it, and its formulas are MathML."""

import base64
import mimetypes
import re
from collections.abc import Callable, Mapping
from html import escape, unescape
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import tostring

from latex2mathml.converter import convert_to_element
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

Bundle = Mapping[str, str]  # a notebook's data, by MIME type
_IMAGE = re.compile(r"""(<img\b[^>]*?\bsrc\s*=\s*)("[^"]*"|'[^']*'|[^\s>]+)([^>]*>)""", re.IGNORECASE)
_MARKDOWN_IMAGE = re.compile(r'!\[([^\]]*)\]\((?!attachment:)([^\s)]+)(?: +"[^"]*")?\)')
_MOST_IMAGE_BYTES = 20 << 20


class Prose:
    """Renders the text of the lessons in `folder`. `complain` is told of each thing that cannot be put in the page."""

    def __init__(self, folder: Path, complain: Callable[[str], None]) -> None:
        self._folder, self._complain = folder, complain

    def html(self, markdown: str, attachments: Mapping[str, Bundle] | None = None) -> str:
        """Render Markdown."""
        return self.with_images(MarkdownWithMath(_Renderer(self._formula)).render(markdown), attachments)

    def markdown_with_images(self, markdown: str) -> str:
        """Put the data of each image file in place of its address, in Markdown that stays Markdown."""
        as_html = _MARKDOWN_IMAGE.sub(
            lambda image: f'<img src="{escape(image[2])}" alt="{escape(image[1])}">', markdown
        )
        return _IMAGE.sub(lambda image: image[0] if "attachment:" in image[2] else self.with_images(image[0]), as_html)

    def with_images(self, html: str, attachments: Mapping[str, Bundle] | None = None) -> str:
        """Put the data of each image in place of its address."""

        def embedded(image: re.Match[str]) -> str:
            address = unescape(image[2].strip("\"'"))
            if address.startswith("data:"):
                return image[0]
            attached = (attachments or {}).get(unquote(address).removeprefix("attachment:"))
            if url := picture_url(attached) if attached else self._file_url(address):
                return f'{image[1]}"{url}"{image[3]}'
            self._complain(
                f"the image {address} is left out. Only an attachment, or an image file of at most "
                f"{_MOST_IMAGE_BYTES >> 20} MiB on this machine, can be put in a page."
            )
            return '<span class="snb-aside">[An image is missing here.]</span>'

        return _IMAGE.sub(embedded, html)

    def _file_url(self, address: str) -> str:
        path = self._folder / unquote(address)
        kind = mimetypes.guess_type(path.name)[0] or ""
        if not kind.startswith("image/") or not path.is_file() or path.stat().st_size > _MOST_IMAGE_BYTES:
            return ""
        return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"

    def _formula(self, latex: str, display: str) -> str:
        try:
            # The converter's own `convert` would leave markup in \text{...} unescaped. It keeps symbols as entities.
            return tostring(convert_to_element(latex, display=display), "unicode").replace("&amp;#x", "&#x")
        except Exception:  # the converter's errors have no common base
            self._complain(f"the formula {latex.strip()} could not be typeset, so it is shown as it was written.")
            return f"<code>{escape(latex)}</code>"


def picture_url(bundle: Bundle) -> str:
    """Return the image among a notebook's data as a data URL, or "" if there is none."""
    kind = next((kind for kind in bundle if re.fullmatch(r"image/[\w+.-]+", kind)), None)
    if kind is None:
        return ""
    is_text = bundle[kind].lstrip().startswith("<")  # as SVG is in an output, but not in an attachment
    data = base64.b64encode(bundle[kind].encode()).decode() if is_text else "".join(bundle[kind].split())
    return escape(f"data:{kind};base64,{data}")


class _Renderer(IPythonRenderer):
    def __init__(self, formula: Callable[[str, str], str]) -> None:
        super().__init__(escape=False)
        self._formula = formula

    def inline_math(self, body: str) -> str:
        return self._formula(body, "inline")

    def block_math(self, body: str) -> str:
        return self._formula(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return self._formula(f"\\begin{{{name}}}{body}\\end{{{name}}}", "block")

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return f'<img src="{escape(url)}" alt="{escape(unescape(text))}">'
