"""A few documents with every type of field."""

FIELDS = {
    "title": "text:en",
    "body": "text",
    "tags": "keyword",
    "year": "int",
    "price": "float",
    "sold": "bool",
    "added": "date",
}
BOOKS = {
    "a": {
        "title": "The Running of the Bulls",
        "body": "Hadoop runs on many machines",
        "tags": ["old", "Big Data"],
        "year": 1861,
        "price": 2.5,
        "sold": True,
        "added": "2024-01-02T03:04:05Z",
    },
    "b": {
        "title": "A runner's bull",
        "body": "many small machines run hadoop 3.14 over wi-fi",
        "tags": ["old"],
        "year": 1900,
        "price": -1.0,
        "sold": False,
    },
    "c": {"title": "Great Expectations", "body": "数据本地化优化 with Spark", "year": -5},
    "d": {"title": "Expect great things", "body": "本地数据", "tags": ["new"], "note": "hadoop"},
    "e": {
        "body": "日本語のテキスト、한국어를 검색 <b>본지</b>，化学 & ＦＵＬＬ width",
        "year": 1900,
    },
}


def ids(found):
    return "".join(hit.id for hit in found.hits)
