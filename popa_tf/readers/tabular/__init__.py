"""Tabular formats (CSV, spreadsheets and GIS layers), read as `ColumnTable`s."""
