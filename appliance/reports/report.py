"""The report as one HTML file, with its pictures inside and nothing to fetch."""

from base64 import b64encode
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from appliance.domain.result import Result
from appliance.imaging.study import Study
from appliance.reports import wording
from appliance.reports.pictures import Pictures


def _data_url(picture: Image.Image) -> str:
    encoded = BytesIO()
    picture.save(encoded, "JPEG", quality=92, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(encoded.getvalue()).decode()}"


_TEMPLATES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters["data_url"] = _data_url


def make_report(result: Result, study: Study, pictures: Pictures) -> bytes:
    template = _TEMPLATES.get_template("report.html.jinja")
    return template.render(result=result, study=study, pictures=pictures, wording=wording).encode()
