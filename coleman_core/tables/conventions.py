"""What a table's values have shown about its notation. A history stores it, so that appends are read the same way."""

# Parsers read and update it. Parsing a table again with the updated conventions must give the same values.
#
# | Key              | Value |
# | `decimal:COLUMN` | `point`, `comma`, or `mixed` once the column has had both |
# | `date_order`     | `day-first` or `month-first`, once a date has allowed only one |
# | `latest_date`    | The latest date, as written, while the date order is unknown |
# | `assumed:ORDER`  | The ISO dates that were read in that order while it was unknown |
# | `build_labels`   | `integer` or `text` |
# | `outcome_1`      | `failed`, once it was plausible under a header that does not say |
type Conventions = dict[str, str]
