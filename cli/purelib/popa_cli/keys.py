"""`popa keys`."""

from popa_cli.display import create_text, print_line, stdout_console


def keys() -> None:
    """List every config key by section, with its default and meaning."""
    from rich.table import Table

    from popa_tf.config.listing import list_keys

    table = Table(box=None, pad_edge=False, collapse_padding=True)
    table.add_column("key", no_wrap=True)
    table.add_column("default", no_wrap=True)
    table.add_column("meaning", overflow="fold")
    for title, rows in list_keys().items():
        table.add_row()
        table.add_row(create_text(title, "bold underline"))
        for row in rows:
            allowed_values = create_text(f" [{row.allowed_values}]" if row.allowed_values else "", "dim")
            table.add_row(
                create_text(row.name), create_text(row.default), create_text(row.description) + allowed_values
            )
    stdout_console.print(table)
    print_line()
    print_line("These are the paper's defaults. A preset, a scenario or a file changes some of them.")
