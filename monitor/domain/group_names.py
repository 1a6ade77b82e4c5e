"""Names of the banking groups in monitor/store/reference/owners.csv. A foreign group has only its Latin name."""

RUSSIAN_GROUP_NAMES = {
    "Absolut": "Абсолют",
    "Ak Bars": "Ак Барс",
    "Alfa": "Альфа",
    "Avangard": "Авангард",
    "Avers": "Аверс",
    "AvtoVAZ": "АвтоВАЗ",
    "BBR": "ББР",
    "BCS": "БКС",
    "BSPB": "Банк Санкт-Петербург",
    "CBR": "Банк России",
    "CFT": "ЦФТ",
    "Center-invest": "Центр-инвест",
    "CentroCredit": "ЦентроКредит",
    "DOM.RF": "ДОМ.РФ",
    "Evrofinance": "Еврофинанс",
    "Expobank": "Экспобанк",
    "Fora": "Фора",
    "GTLK": "ГТЛК",
    "Gazprombank": "Газпромбанк",
    "Ingosstrakh": "Ингосстрах",
    "Interros": "Интеррос",
    "Kuban Credit": "Кубань Кредит",
    "Loko": "Локо",
    "MB Rus": "МБ Рус",
    "MFK": "МФК",
    "MKB": "МКБ",
    "MOEX": "Московская биржа",
    "MSP": "МСП",
    "MTS": "МТС",
    "Metallinvestbank": "Металлинвестбанк",
    "Metkombank": "Меткомбанк",
    "Ozon": "Озон",
    "PSB": "ПСБ",
    "Primorye": "Приморье",
    "Primsotsbank": "Примсоцбанк",
    "RNKB": "РНКБ",
    "RSHB": "Россельхозбанк",
    "RenCap": "Ренессанс Капитал",
    "Renaissance Credit": "Ренессанс Кредит",
    "Rosneft": "Роснефть",
    "Rossiya": "Россия",
    "Rostec": "Ростех",
    "Russian Standard": "Русский Стандарт",
    "SDM": "СДМ",
    "SPB Exchange": "СПБ Биржа",
    "Samolet": "Самолёт",
    "Sber": "Сбер",
    "Sinara": "Синара",
    "Solidarnost": "Солидарность",
    "Sovcombank": "Совкомбанк",
    "Surgutneftegas": "Сургутнефтегаз",
    "T-Bank": "Т-Банк",
    "TKB": "ТКБ",
    "Tatneft": "Татнефть",
    "Tochka": "Точка",
    "Trust": "Траст",
    "UBRR": "УБРиР",
    "Uralsib": "Уралсиб",
    "VEB": "ВЭБ",
    "VTB": "ВТБ",
    "Wildberries": "Вайлдберриз",
    "Yandex": "Яндекс",
}


def _fold_name(name: str) -> str:
    return " ".join(name.casefold().replace("ё", "е").split())


_KEYS_BY_RUSSIAN_NAME = {_fold_name(russian): _fold_name(latin) for latin, russian in RUSSIAN_GROUP_NAMES.items()}


def normalize_group_name(name: str) -> str:
    """Return the key by which group names are compared. A shipped group's Russian and Latin names have the same key."""
    return _KEYS_BY_RUSSIAN_NAME.get(key := _fold_name(name), key)
