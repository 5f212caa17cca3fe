# ruff: noqa: RUF001
"""What the words in a header mean, in the languages that data sites are offered in."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import lru_cache
from string import digits
from typing import NamedTuple


class Field(IntEnum):
    """What a column holds. Where two fields could serve the same purpose, the earlier is used."""

    ADJUSTED = auto()
    CLOSE = auto()
    SETTLEMENT = auto()
    LAST = auto()
    PRICE = auto()
    VALUE = auto()
    OPEN = auto()
    HIGH = auto()
    LOW = auto()
    VOLUME = auto()
    DATE = auto()
    TIME = auto()
    SECURITY = auto()
    TICKER = auto()
    CODE = auto()
    NAME = auto()
    UNKNOWN = auto()
    OTHER = auto()

    @property
    def is_close(self) -> bool:
        return self <= Field.VALUE

    @property
    def is_bar(self) -> bool:
        return self in (Field.OPEN, Field.HIGH, Field.LOW)

    @property
    def is_time(self) -> bool:
        return self in (Field.DATE, Field.TIME)

    @property
    def is_asset(self) -> bool:
        return self in (Field.SECURITY, Field.TICKER, Field.CODE, Field.NAME)


class Meaning(NamedTuple):
    """A label's field, and the asset that it names too, as "AAPL Close" does."""

    field: Field
    asset: str = ""


def fold(text: str) -> str:
    """Returns only the letters and digits of `text`, without case or accents."""
    plain = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i"))
    return "".join(filter(str.isalnum, plain))


def _folded(words: str) -> frozenset[str]:
    return frozenset(map(fold, words.split()))


_WORDS = {
    Field.ADJUSTED: """closeadj 复权收盘价 后复权收盘价 前复权收盘价 復權收盤價 調整後終値
        調整済み終値 修正後終値 수정종가""",
    Field.CLOSE: """close closes closing closelast schluss schlusskurs clôture fermeture fermer
        cierre cerrar fechamento fecho fechar chiusura slot slotkoers zamknięcie zamknięcia kapanış
        закрытие закрытия stängning stängningskurs slutkurs sluttkurs lukkekurs päätöskurssi záró
        závěr κλείσιμο penutupan tutup 收盘 收盘价 收盤 收盤價 收市 收市價 終値 종가 إغلاق
        prccd unadjustedclose""",
    Field.SETTLEMENT: "settle settlement 结算价",
    Field.LAST: """last lasttrade lasttraded lastsale ltp zuletzt letzter dernier último última
        laatste ostatnio şimdi son senaste viimeisin terakhir τελευταία последняя lầncuối ล่าสุด
        اخرسعر""",
    Field.PRICE: """price prices prc dlyprc px kurs cours prix precio preço prezzo preis prijs koers
        pris cena fiyat cotação cotización quotazione harga цена курс 价格 價格 価格 가격 שער nav
        netassetvalue navpershare 单位净值 基準価額 valeurliquidative""",
    Field.VALUE: """value obsvalue mid level rate quote wert valeur valor valore indexvalue
        indexlevel""",
    Field.OPEN: """open opening eröffn eröffnung eröffnungskurs erster ouv ouverture ouvrir apertura
        abertura abrir otwarcie otwarcia açılış откр открытие открытия öppen pembukaan 开盘 开盘价
        開盤 開盤價 開市 始値 시가 오픈""",
    Field.HIGH: """high hoch höchst tageshoch haut plushaut máximo máxima máx massimo alto hoog
        najwyższy yüksek макс максимум högst tertinggi 高 最高 最高价 最高價 高値 고가""",
    Field.LOW: """low tief tiefst tagestief bas plusbas mínimo mínima mín bajo baixo laag najniższy
        düşük мин минимум lägst terendah 低 最低 最低价 最低價 安値 저가""",
    Field.VOLUME: """volume vol volumen volumi volym wolumen hac hacim объём umsatz stücke turnover
        tickvol 交易量 成交量 成交额 成交額 出来高 거래량""",
    Field.DATE: """date dates day dt datum tag fecha data dato tarih tanggal jour día päivämäärä
        ngày дата ημερομηνία 日期 交易日期 日付 日付け 年月日 날짜 일자 วันที่ تاريخ תאריך datetime
        tradedate tradingdate tradingday pricedate navdate observationdate datadate dlycaldt caldt
        yyyymmdd dtyyyymmdd timeperiod period month week asof asofdate effectivedate""",
    Field.TIME: """time timestamp ts unix unixtime unixtimestamp epoch opentime closetime timeopen
        timeclose snappedat windowstart gmttime localtime zeit uhrzeit heure hora ora czas saat
        t время 时间 時間 時刻 시간""",
    Field.SECURITY: "permno gvkey",
    Field.TICKER: """ticker tickers tic symbol symbols sym symbole símbolo sembol ric tscode kürzel
        тикер 代码 股票代码 证券代码 代號 コード 銘柄コード 종목코드""",
    Field.CODE: "code id",
    Field.NAME: """name names isin wkn cusip sedol asset stock security instrument company
        fund coin pair series seriesid variable aktie wertpapier nom nome nombre titre ativo
        activo codneg 名称 股票名称 銘柄 종목명""",
    Field.OTHER: """change chg pct percent return returns ret retx var variation variación variação
        variazione veränderung änderung zmiana fark изм изменение 涨跌幅 涨跌额 漲跌幅 変化率 前日比
        변동 dividend dividends dividende dividendamount divcash div split splits stocksplits
        splitfactor splitcoefficient splitratio adjfactor adjustmentfactor capitalgains yield
        marketcap mktcap mcap shares sharesoutstanding shrout trades transactions count quantity qty
        amount openint openinterest oi vwap bid ask spread prev previous prevclose previousclose
        preclose sma ema ma rsi macd volatility signal weight note notes comment comments remark
        remarks bemerkung notiz nota notas currency währung devise moneda source status flag flags
        per interval exchange weekday year quarter row no nr unnamed""",
}
_FIELDS = {word: field for field, words in _WORDS.items() for word in _folded(words)}
_ADJUSTED = _folded(
    """adj adjusted ajusté ajustée ajustado ajustada ajus aj bereinigt bereinigter berichtigter
    angepasst angepasster rettificata rettificato aggiustata aangepast aangep justerad skorygowane
    düzeltilmiş скорр 调整后 調整後 經調整"""
)
_ADJUSTED_FOR = _folded("for split splits and dividend dividends")
_PADDING = _folded("price px kurs cours prix precio preço prezzo cena цена de di du official daily")
_UNITS = _folded(
    """usd eur gbp gbx jpy chf cad aud cny hkd inr brl rub sek nok dkk pln try usdt us euro dollars
    unit units index points pts text number"""
)
_NEVER_A_PRICE = re.compile(
    r"%|\b(volume|change|(?<!total )(?<!absolute )returns?|market cap|notes|comments?)\b",
    re.IGNORECASE,
)
_SUMMARIES = _folded(
    """total totals totale sum summe gesamt suma somme toplam итого 合计 合計 average avg mean
    median mittelwert durchschnitt moyenne promedio média minimum maximum min max high highest low
    lowest std stdev count rows records change difference"""
)
_SYMBOL = re.compile(r"[\^$]?[A-Z0-9][A-Z0-9.=/:&!_-]{0,19}( [A-Z]{2})?( Equity| Index| Curncy)?")
_TOKEN = re.compile(r"[A-Z]?[a-z]+(?![^\W\d_A-Z])|[^\W_]+")
_LETTERS = {
    "t": Field.TIME,
    "o": Field.OPEN,
    "h": Field.HIGH,
    "l": Field.LOW,
    "c": Field.CLOSE,
    "v": Field.VOLUME,
}


def is_symbol(label: str) -> bool:
    """Whether the label is written as tickers are: AAPL, ^GSPC, 0700.HK, IBM US Equity."""
    return _SYMBOL.fullmatch(label) is not None


def could_be_ticker(label: str) -> bool:
    """Whether a header word may as well be a ticker, as LOW, OPEN and DIV are."""
    return len(label) <= 4 and is_symbol(label) and label not in ("VOL", "CHG", "VWAP", "RSI")


def names_time(label: str) -> bool:
    """Whether the label is a word for dates or times, and no ticker such as T or DAY."""
    return meaning_of(label).field.is_time and not (len(label) <= 3 and is_symbol(label))


def is_unit(label: str) -> bool:
    word = fold(re.sub(r"^\W*(in|en) ", "", label))
    return not word or word in _UNITS or (label[0] in "([" and label[-1] in ")]")


def is_summary(label: str) -> bool:
    return any(fold(word) in _SUMMARIES for word in label.split()[:4])


@lru_cache(maxsize=4096)
def field_of(label: str) -> Field:
    """The field that the whole label names."""
    if len(label) > 80:
        return Field.UNKNOWN
    if label in ("#", "%"):
        return Field.OTHER
    # Alpha Vantage numbers its fields, and pandas numbers the repeats of a name.
    bare = re.sub(r"^\d[a-z]?\. |(?<=[a-z])(\.|: )\d{1,4}$", "", label)
    if field := _FIELDS.get(fold(bare)):
        return field
    if _FIELDS.get(fold(bare).rstrip(digits)) == Field.OTHER:
        return Field.OTHER  # This is an indicator with its window, such as SMA20.
    words = [fold(word) for word in _TOKEN.findall(bare)]
    adjusted = not _ADJUSTED.isdisjoint(words)
    if adjusted:
        words = [word for word in words if word not in _ADJUSTED | _ADJUSTED_FOR]
    field = _FIELDS.get("".join(word for word in words if word not in _PADDING) or "".join(words))
    if not adjusted:
        return field or (Field.ADJUSTED if _is_joined_adjusted(fold(bare)) else Field.UNKNOWN)
    if field is None:
        return Field.UNKNOWN if words else Field.ADJUSTED
    return Field.ADJUSTED if field.is_close else Field.OTHER


def _is_joined_adjusted(word: str) -> bool:
    return any(
        _FIELDS.get(word.removeprefix(prefix), Field.OTHER).is_close
        for prefix in _ADJUSTED
        if word.startswith(prefix)
    )


def meaning_of(label: str) -> Meaning:
    """The longest field that starts or ends the label, and the rest of the label."""
    if (field := field_of(label)) != Field.UNKNOWN or len(label) > 80:
        return Meaning(field)
    words = list(re.finditer(r"[^\W_]+", label))
    for count in range(min(4, len(words) - 1), 0, -1):
        start, stop = words[-count].start(), words[count - 1].end()
        splits = (label[start:], label[:start]), (label[:stop], label[stop:])
        # In "Close LOW", the ticker is the word in capitals.
        for part, rest in sorted(splits, key=lambda split: split[0].isupper()):
            field, rest = field_of(part), rest.strip(" ._-:,|/*'\"()[]")
            if field == Field.UNKNOWN or field.is_asset:
                continue
            if field.is_close and field_of(rest) == Field.ADJUSTED:
                return Meaning(Field.ADJUSTED)
            if field.is_close and field_of(rest) == Field.OTHER and not could_be_ticker(rest):
                return Meaning(Field.OTHER)
            return Meaning(field, re.sub(r"^(in|en) ", "", rest))
    return Meaning(Field.UNKNOWN)


def among_tickers(labels: Sequence[str], meanings: Sequence[Meaning]) -> list[Meaning]:
    """Reinterprets short header words such as LOW, MAX and PX as tickers, in a row of tickers."""
    fields = [field for field, _ in meanings]
    unknown = [label for label, field in zip(labels, fields, strict=True) if field == Field.UNKNOWN]
    spell = str.upper if len(unknown) >= 10 and all(map(str.islower, unknown)) else str
    tickers = sum(is_symbol(spell(label)) for label in unknown)
    extremes = {Field.HIGH, Field.LOW}
    if not tickers or (tickers < 10 and extremes <= set(fields)) or _has_bar(fields):
        return list(meanings)
    return [
        Meaning(Field.UNKNOWN) if could_be_ticker(spell(label)) else meaning
        for label, meaning in zip(labels, meanings, strict=True)
    ]


def _has_bar(fields: Sequence[Field]) -> bool:
    bar = {Field.OPEN, Field.HIGH, Field.LOW}
    return any(set(fields[at : at + 3]) == bar for at in range(len(fields)))


def read_labels(labels: Sequence[str]) -> list[Meaning]:
    """What the labels of one row mean, each in the light of the others."""
    # O, H, L, C and V are all tickers too, but then they come among many more.
    letters = {label.lower() for label in labels}
    if letters >= set("ohlc") and len(letters) <= 10:
        return [Meaning(_LETTERS.get(label.lower(), Field.OTHER)) for label in labels]
    meanings = [meaning_of(label) for label in labels]
    fields_of_asset = Counter(asset for _, asset in set(meanings))
    alike = len({field for field, _ in meanings}) == 1
    named = set(labels)

    def confirm(label: str, meaning: Meaning) -> Meaning:
        field, asset = meaning
        # "Close Brothers", "Low Vol ETF" and "NAV.L" are assets, not fields of assets.
        word = label.replace(asset, "", 1).strip(" ._-")
        if field != Field.UNKNOWN and (
            not asset
            or fields_of_asset[asset] > 1
            or (asset in named and not field.is_close)
            or (alike and field <= Field.PRICE and (len(labels) > 1 or label.endswith(word)))
            or ((is_symbol(asset) or is_unit(asset)) and not could_be_ticker(word))
        ):
            return meaning
        return Meaning(Field.OTHER if _NEVER_A_PRICE.search(label) else Field.UNKNOWN)

    return [
        Meaning(Field.OTHER) if "%" in label and meaning.field.is_close else confirm(label, meaning)
        for label, meaning in zip(labels, meanings, strict=True)
    ]
