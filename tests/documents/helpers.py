from crawler.core.messages import ExtractionRequest, Response
from crawler.extraction.read import extract_result
from tests.document_files import BODY, draw_text

PROSE = draw_text(BODY, y=500) + draw_text(BODY, y=514)


def extract_document(data, content_type=None, content_encoding=None, **fields):
    """Each of `fields` belongs to the ExtractionRequest or to its Response."""
    names = fields.keys() & set(ExtractionRequest.__struct_fields__)
    options = {name: fields.pop(name) for name in names}
    response = Response(200, data, content_type, content_encoding, **fields)
    return extract_result(ExtractionRequest(response, **options))
