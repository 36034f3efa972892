"""Invented sites whose pages cannot be titled one by one."""

from html import escape

from crawler.core.messages import ExtractionRequest, Response
from crawler.extraction.read import extract_result

HEADLINES = [
    "Swifts return to the old mill",
    "Bus lane trial ends on Friday",
    "A quiet week at the allotments",
    "Choir seeks tenors",
    "Roadworks on Quay Street",
    "Winners of the marrow contest",
    "Lifeboat crew honoured",
    "New hours at the tip",
    "Otters seen below the weir",
    "Fair moves to the meadow",
    "Bell ringers mark a century",
    "Footbridge shut for painting",
    "Pupils plant an orchard",
    "Seed swap at the hall",
    "Ford closed after rain",
]
CHINESE = [
    "春季运动会顺利闭幕",
    "图书馆延长开放时间",
    "食堂推出时令新菜",
    "合唱团获得一等奖",
    "南门道路施工提示",
    "校友返校座谈侧记",
    "消防演练周三举行",
    "科技节作品开始征集",
    "实验楼加装电梯",
    "新生体检安排",
    "植树活动报名启事",
    "期中家长会邀请函",
]
MENU = "".join(f'<li><a href="/{name}/">{name}</a></li>' for name in ("Events", "Clubs", "Contact"))


def build_page(title, headline, element="<div>{}</div>", masthead="Little Marlow", layout="story"):
    """The masthead is the only h1, and the text differs from page to page."""
    prose = f"<p>More was said of {escape(headline.lower())} than we have room for here, and " * 2
    return (
        f"<!doctype html><meta charset=utf-8><title>{escape(title)}</title>"
        f'<div class="{layout}-top"><h1>{masthead}</h1><ul>{MENU}</ul></div>'
        f'<div class="{layout}">{element.format(escape(headline))}<div>2026-05-14</div>'
        f"{prose}the rest of the story will be told when the parish next meets.</div>"
    )


def build_constant_title_page(headline):
    """A page of a site that gives every page the same <title>."""
    return build_page("Little Marlow", headline)


def extract_page(html, url=None):
    """Unlike `purify`, this keeps the features that site reranking needs."""
    return extract_result(ExtractionRequest(Response(body=html.encode()), url, is_text=True))
