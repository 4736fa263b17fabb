"""The words of meter files in English, German, French, Dutch and Spanish.

Each pattern is matched on whole words of `plain` text: lower case, with no accents or punctuation.
"""

import re
import unicodedata


def _any(*patterns: str) -> re.Pattern[str]:
    """Patterns are separated by commas."""
    return re.compile(rf"\b(?:{'|'.join(', '.join(patterns).split(', '))})\b")


def plain(text: str) -> str:
    text = unicodedata.normalize("NFKD", text[:300])
    text = re.sub(r"[\u0300-\u036f]|\x1b\[[\d;]*m", "", text)
    text = re.sub(r"(?i)k\W?w\W?hr?s?(?![a-z])", " kwh ", text)
    text = re.sub(r"(?<=[Ww])[·⋅*.-](?=h\b)", "", re.sub(r"(?<=[a-z])kW", " kW", text))
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold()
    for pattern, word in _SIGNS:
        text = re.sub(pattern, word, text)
    return " ".join(re.findall(r"[^\W_]+", text))


_OBIS = r"(?<![\d.])(?:1-\d+:)?"
_SIGNS = (
    (r"[$€£¢]|(?:\b(?:p|ct?)\W*/|(?<![a-z])(?:per|pro))[\W_]*kwh", " cost "),
    (r"(?<![a-z])(k|kilo|m|mega)[\W_]*(?=w(?:h|atts?)?(?![a-z]))", r" \1"),
    (r"%", " percent "),
    (r"°", " degrees "),
    (_OBIS + r"([12])\.8\.([1-8])\b", r"\1.8.0 t\2"),
    (_OBIS + r"([12])\.8\.0\b", r"\1.9.0 index"),
    (_OBIS + r"1\.(?:[579]|29)\.0\b|(?<!\w)(?:[ap]\+|\+[ap])(?!\w)", " import "),
    (_OBIS + r"2\.(?:[579]|29)\.0\b|(?<!\S)(?:[ap]-|-[ap])(?![^\s)])", " export "),
    (_OBIS + r"[3-8]\.(?:[5789]|29)\.\d\b", " reactive "),
    (r"#e(\d)\b", r" import t\1"),  # Australian registers
    (r"#b(\d)\b", r" export t\1"),
    (r"(?<![a-z])p1[\W_]meter", " meter "),  # a port, not a tariff
)

UNITS = {
    "kWh": _any(r"kwh, k(?:ilo ?)?watts? ?(?:h|hours?|stunden?|heures?|uur), kilovatios? horas?"),
    "MWh": _any(r"mwh, megawatt ?(?:h|hours?|stunden?)"),
    "Wh": _any(r"whs?, watt ?(?:h|hours?|stunden?|heures?|uur)"),
    "kW": _any(r"kw, kwatts?, kilowatts?, kilovatios?"),
    "MW": _any(r"mw, megawatts?"),
    "W": _any(r"w, watts?, vatios?"),
}
POWER = _any(r"power, demand, \w*leistung, puissance, \w*vermogen, potencia")
ENERGY = _any(r"energy, \w*energie, energia, \w*arbeit")
REGISTER = _any(
    r"cumul\w*, kumul\w*, acumul\w*, index, (?:meter|register) (?:read|reading|value)s?",
    r"\w*(?:zae?hler|meter)stand\w*, stand, lectura, counter, lifetime, summation, odometer",
)
DAILY = _any(
    r"today, daily, heute, tages\w*, aujourd hui, vandaag, hoy, monthly, weekly, yearly",
    r"this (?:week|month|year)",
)

NOT_ELECTRICITY = _any(
    r"\w*costs?, \w*kosten, couts?, costes?, price, \w*preis, prix, \w*prijs, precio, importe",
    r"montant, bedrag, betrag, eur, euros?, usd, gbp, chf, cents?, pence, standing charge",
    r"volt\w*, spannung, tension, spanning, amps?, amperes?, amperage, frequen\w*, hz, pf, factor",
    r"react\w*, blind\w*, k?varh?, k?vah?, ap?par?ente?, schein\w*, aprt, percent, soc, co2",
    r"temp, temperatu\w*, degrees, humidity, carbon, emissions?, signal, rssi, wifi, uptime",
    r"max, maxim\w*, min(?= (?:power|act|[lp]\w+)), minim\w*, kwp, level, remaining, capacity",
    r"(?:import|export|unit) rate(?! ?\d)(?!.*\bk?wh?\b), current$(?<!^current), duration",
    r"forecast\w*, predict\w*, prognose, prevision, yesterday, previous, vorjahr",
    r"self consum\w*, eigen\w*, auto ?cons\w*, zelfverbruik, direct(?:ly)?, direkt\w*",
    r"intensity, restnetz\w*, anteil, gutschrift, credit, \w*verlust\w*, loss(?:es)?",
    r"average (?:house\w*|home|customer), similar, neighbou?r\w*, typical, benchmark, vergleich\w*",
)
OTHER_FUEL = _any(r"\w*gas\w*, gaz, water, \w*wasser, eau, agua, m3, therms?, ccf, gj, litres?")

EXPORT = _any(
    r"(?:delivered |geleverd )(?:to (?:the )?grid|aan (?:het )?net)",
    r"naar (?:het )?net, cedid[ao]s?, ins netz, negative active",
    r"(?<=energy )out, (?<=grid )out, (?<=power )out, grid feed",
    r"export\w*, inject\w*, inyec\w*, \w*einspeis\w*, eingespeist\w*, terug\w*, return\w*, ret",
    r"feed ?in, fed in\w*, to (?:the )?grid, received, reverse, surplus, ue?berschuss\w*",
    r"vertid[ao]s?, excedent\w*, rue?ck(?:liefer|speis)\w*, abgabe, sold, outflow, saliente",
    r"refoul\w*, ^as(?= kwh)",
)
IMPORT = _any(
    r"import\w*, off ?take, \w*bezug\w*, bezogen\w*, \w*afname, (?:ge)?lever\w*, prelev\w*",
    r"vom netz, positive active",
    r"soutir\w*, from (?:the )?grid, delivered, forward, purchas\w*, bought, inflow",
    r"entrante, ^ae(?= kwh), (?<=energy )in(?! k?wh?\b), (?<=grid )in(?! k?wh?\b)",
)
NET = _any(r"net, netto, nette, neto, saldo")
GRID = _any(
    r"mains, main(?= (?:\d|meter|feed|power|energy|k?wh?)\b|$), hauptzae?hler, hausanschluss",
    r"grid, netz, reseau, aggregate",
)
USE = _any(
    r"consum\w*, consom\w*, conso?, \w*usage, used?, \w*verbrauch\w*, \w*verbruik\w*, load",
    r"lastgang, total\w*, totaal\w*, gesamt\w*, house, home, household, whole, haus, maison",
    r"huis, casa, site, building, global",
)
TOTAL = _any(r"total\w*, totaal\w*, gesamt\w*, summe?")
SOLAR = _any(
    r"solar\w*, pv\d?, fv, photovolt\w*, solaires?, zonne\w*, fotovolt\w*, inverter, wechselrichter"
)
GENERATION = _any(
    r"prod, produ[ck]\w\w+, generat\w*, genera[cd]\w*, \w*erzeug\w*, opwek\w*, yield",
    r"gen, ertrag, lieferung",
)
BATTERY = _any(
    r"batter\w*, bateria, akku\w*, \w*accu, powerwall, speicher, storage(?! heat)",
    r"(?<=energy )(?:dis)?charged",
)
DISCHARGE = _any(
    r"discharg\w*, \w*ent(?:lad|nahme)\w*, decharge\w*, ontla\w*, descarga\w*, out, from"
)
CHARGE = _any(
    r"charg\w*, \w*lad(?:en|ung|ing), carga\w*, in(?! k?wh?\b), to(?= \w*(?:batt|akku|accu|power))"
)

# The first that fits counts.
APPLIANCES = {
    "dishwasher": _any(
        r"dish ?washer, geschirrspu\w*, spue?lmaschine, lave vaisselle, vaatwas\w*, lavavajillas"
    ),
    "washer": _any(r"washer, washing machine, waschmaschine, lave linge, wasmachine, lavadora"),
    "dryer": _any(r"(?<!hair )dryer, \w*trockner, seche linge, \w*droger, secadora"),
    "fridge": _any(
        r"fridge, refrigera\w*, kue?hlschrank, frigo\w*, koelkast, nevera",
    ),
    "freezer": _any(r"freezer, gefrier\w*, congela\w*, \w*vriezer"),
    "microwave": _any(r"microwave, mikrowelle, micro ?ond[ea]s?, magnetron"),
    "kettle": _any(r"kettle, wasserkocher, bouilloire, waterkoker, hervidor"),
    "oven": _any(r"oven, stove, cooker, cooktop, hob, range, backofen, herd, four, fornuis, horno"),
    "water_heater": _any(
        r"water ?heater, hot water, immersion, warmwasser\w*, chauffe eau, termo, calentador"
    ),
    "shower": _any(r"shower, dusche, douche, ducha"),
    "heating": _any(
        r"heat ?pump, heating, heater, furnace, wae?rmepumpe, heizung, chauffage",
        r"pompe a chaleur, warmtepomp, verwarming, calefaccion, bomba de calor",
    ),
    "cooling": _any(r"air ?con\w*, klima\w*, climatis\w*, airco, aire acondicionado"),
    "car": _any(
        r"ev, evse, car, vehic\w*, wallbox, \w*auto, voiture, laadpaal, coche",
    ),
    "lights": _any(
        r"lights?, lighting, licht, beleuchtung, eclairage, verlichting, luces, iluminacion"
    ),
}

DEVICE = _any(r"plug, socket, switch, outlet, steckdose, prise, stekker, enchufe")
PHASE = _any(r"(?:phase|fase|leg|line) ?[abcrst123], l[123], (?<=mains )[abc123], (?<=main )[12]")
TARIFF = _any(
    r"(?:super )?(?:off|on|mid|part) ?peak, peak, shoulder, controlled(?: ?load)?(?: ?\d)?",
    r"general(?:usage)?",
    r"(?:tarif\w*|rate|tier) ?\d, tarif\w* [a-c], [tp][1-6], ht, nt, h[pc](?: ?[a-z]{0,2}[bhr])?",
    r"(?:heures? )?(?:pleines?|creuses?), (?:hoch|nieder|dal|piek|normaal|dag|nacht)(?:tarie?f)?",
    r"(?:haupt|neben|tag|nacht)(?:tarif|strom), standard, economy, boost",
    r"anytime, weekend, weekday",
    r"day, night, tag, jour, nuit, low, high, normal, laag, hoog, punta, llano, valle",
)
# Words that say nothing of which thing was measured.
FILLER = _any(
    r"your, my, this, month, week, year",
    r"sensor, state, electric\w*, elektri\w*, elec, strom, stroom, ac, meter, smart, zae?hler",
    r"compteur, contador, activ\w*, actie\w*, act, wirk\w*, gemessen\w*, measured, mesure\w*",
    r"mean, average, avg, moyen\w*, mittel\w*, gemiddeld\w*, current, instant\w*, real, actual",
    r"interval\w*, hourly, half, hour, min, minutes?, tarif\w*, rate, sum, summe, reading, read",
    r"value, \w*wert\w*, valeur, waarde, valor, volume, amount, quantity, menge, data, column",
    r"in, of, the, per, de, du, la, en, van, im, des, e, p, \d+",
)

TIME = _any(
    r"\w*time\w*, date\w*, \w*zeit\w*, \w*datum\w*, horodat\w*, heure, \w*tijd\w*, fecha\w*",
    r"hora, day, tag, jour, dag, dia, hour, period\w*, interval\w*, ts, utc, epoch, unix\w*",
    r"start\w*, end, from, von, bis, van, tot, debut, fin, last changed, last updated",
)
START = _any(
    r"start\w*, begin\w*, from, von, ab, debut, du, de(?= date| heure), van, vanaf, desde, inicio"
)
END = _any(
    r"end, ende, ending, \w+ende, endzeit\w*, until, to, bis, fin, final, au, jusqu\w*, tot",
    r"eind\w*, hasta",
)
INTERVAL_END = _any(
    r"(?:ende?|fin|einde|final) (?:\w+ ){0,3}interval\w*, (?:interval|hour) ending, intervallende"
)
PERIOD_NUMBER = _any(r"hour, hr, he, hora, heure, stunde, uur, period\w*, interval\w*, slot")
LENGTH = _any(r"length, duration, \w*dauer, duree, duur, duracion, pas")
MINUTE = _any(r"min, minutes?, minuten?, minutos?, minuut")
ZONE = _any(r"time ?zone, zeitzone, fuseau\w*, tijdzone, zona horaria, tz, offset")
WEEKDAYS = _any(
    r"(?:mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|[a-z]*day)?",
    r"mo, di, mi, do, fr, sa, so, ma, wo, vr, za, zo",
    r"\w+tag, mittwoch, \w+dag, \w+di, dimanche, lunes, martes, miercoles, jueves, viernes",
    r"sabado, domingo, de, of, at, um",
)
MONTHS = {
    "Jan": _any(r"jae?n\w*, ene\w*"),
    "Feb": _any(r"fe[bv]\w*"),
    "Mar": _any(r"mae?r\w*, maart, mrt, mrz"),
    "Apr": _any(r"a[pvb]r\w*"),
    "May": _any(r"ma[iy]o?, mei"),
    "Jun": _any(r"jui?n\w*"),
    "Jul": _any(r"jui?l\w*"),
    "Aug": _any(r"aug\w*, aout, ago\w*"),
    "Sep": _any(r"sep\w*"),
    "Oct": _any(r"o[ck]t\w*"),
    "Nov": _any(r"nov\w*"),
    "Dec": _any(r"d[ei][cz]\w*"),
}

_NUMBERED = r"(?: ?(?:id|ids|no|nr|number|nummer|code|name|serial|serial number|ref))?$"
# A connection outlasts its meters.
CONNECTION = _any(
    r"ean, cups, mpan, mprn, nmi, icp, prm, pdl, pod, esi ?id, \w*zae?hlpunkt\w*, messpunkt\w*",
    r"m[ae]lo, usage ?point, (?:service|metering|supply) point, contrat, contract",
    r"^(?:account|premises?|customer|client|kunde|klant|location|household|house|home|building"
    r"|site)" + _NUMBERED,
)
METER = _any(
    r"^(?:meter|zae?hler|compteur|contador|serial)" + _NUMBERED, r"serial, lc ?lid, ^(?:data)?id$"
)
HOME = _any(
    r"meter, zae?hler, compteur, contador, mt, id, home, house, household, building, flat, unit",
    r"apartment, customer, client, site, haus, wohnung, maison, woning, vivienda, casa",
)
SERIES = _any(r"^(?:entity|statistic|sensor|device|circuit|channel|kanal|appliance)" + _NUMBERED)
PARTS = _any(r"phase, fase, tarif\w*, tarief, rate")
DIRECTION = _any(r"direction, \w*richtung, \w*richting, sens, sentido, flow, suffix")
DIRECTION_CODES = (
    ("in", "out"),
    ("d", "r"),
    ("del", "rec"),
    ("e1", "b1"),
    ("lvr", "tlv"),
    ("i", "e"),
)
KIND = _any(
    r"\w*type?, tipo, suffix, \w*regist\w*, direction, \w*richtung, \w*richting, sens, flow",
    r"obis\w*, category, commodity, fuel, grandeur, nature, unit\w*, uom, \w*einheit, eenheid",
    r"unidad, phase, fase, tarif\w*, rate, measurement, metric",
)
REMARK = _any(
    r"\w*status, statut, qualit\w*, kwaliteit, calidad, notes?, comments?, flags?, estimat\w*",
    r"valid\w*, \w*ad?dres\w*, direccion, metodo, omschrijving, ersatzwert, created, revis\w*",
)
