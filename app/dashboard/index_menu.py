"""What the Zones tab offers: indices that suit the data, and the facts about a file of zones."""

from finefield.app.dashboard.sources import ServedData
from finefield.data import times
from finefield.zones.series import name_of

OWN_THRESHOLD = "thresh"  # ends an index that takes the page's threshold
INDICES = {
    "tas": {
        "Growing degree days (5 °C)": "growing_degree_days:thresh=5degC",
        "Heating degree days (17 °C)": "heating_degree_days:thresh=17degC",
        "Degree days above a threshold": "cooling_degree_days:thresh",
        "Days above a threshold": "tg_days_above:thresh",
        "The period's mean": "tg_mean",
    },
    "tasmin": {
        "Frost days": "frost_days",
        "Tropical nights": "tropical_nights",
        "Nights below a threshold": "tn_days_below:thresh",
        "The coldest night": "tn_min",
        "The period's mean": "tn_mean",
    },
    "tasmax": {
        "Days above a threshold": "tx_days_above:thresh",
        "Longest spell above a threshold": "hot_spell_max_length:window=1,thresh",
        "Ice days": "ice_days",
        "The hottest day": "tx_max",
        "The period's mean": "tx_mean",
    },
    "pr": {
        "The period's total": "precip_accumulation",
        "Wet days": "wetdays",
        "Days above a threshold": "wetdays:thresh",
        "The wettest day": "max_1day_precipitation_amount",
    },
}
# By the argument of `read_zones`: its control's label, and its line of help.
ZONE_FACTS = {
    "name": ("Column of names", "Empty finds it by its heading."),
    "layer": ("Layer", "If the file has several."),
    "crs": ("Coordinate system", "In place of the file's own, such as EPSG:27700."),
}


def index_menu(source: ServedData) -> dict[str, str]:
    """By label. Only daily data have indices."""
    timeline = source.times(list(range(min(3, len(source.dates)))))
    name = name_of(source.variable, times.statistic_of(timeline))
    is_daily = times.step_of(timeline) == times.DAY
    return {"Each date's mean": ""} | (INDICES.get(name, {}) if is_daily else {})
