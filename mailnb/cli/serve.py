"""`mailnb serve`."""

import click
from msgspec.structs import replace

from mailnb.cli.common.context import Context
from mailnb.settings import Settings
from mailnb.settings.endpoints import parse_address, parse_destination


def _checked(_: click.Context, option: click.Parameter, text: str | None) -> str | None:
    try:
        if text is not None:
            (parse_destination if option.name == "next_hop" else parse_address)(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from error
    return text


@click.command()
@click.option("--lmtp", metavar="ADDR", callback=_checked, help="Be an LMTP proxy here.")
@click.option("--smtp", metavar="ADDR", callback=_checked, help="Be an SMTP proxy here.")
@click.option(
    "--next-hop",
    metavar="URL",
    callback=_checked,
    help="Where the proxy delivers: lmtp://ADDR, smtp://ADDR or maildir:PATH.",
)
@click.option("--milter", metavar="ADDR", callback=_checked, help="Be a milter here.")
@click.option("--spamd", metavar="ADDR", callback=_checked, help="Answer spamc and Exim here.")
@click.option("--metrics", metavar="ADDR", callback=_checked, help="Serve /metrics and /health.")
@click.option("--check", is_flag=True, help="Only check that the settings can be used.")
@click.pass_obj
def serve(context: Context, /, check: bool, **options: str | None) -> None:
    """Score mail on its way to the mailbox, and learn from the configured accounts' folders.

    ADDR is HOST:PORT, unix:PATH, or a port on loopback. Each option overrides the setting of the
    same name under [serve]. SIGHUP reloads the settings. SIGTERM finishes the mail in flight.

    \b
    Example:
      mailnb serve --lmtp 127.0.0.1:10024 --next-hop lmtp://127.0.0.1:24
    """
    from mailnb.server import serve as server

    given = {name: text for name, text in options.items() if text is not None}

    def configuration() -> tuple[str, Settings]:
        settings = context.settings = context.read_settings()
        return context.db, replace(settings, serve=replace(settings.serve, **given))

    if check:
        server.Server(configuration)  # which opens and starts nothing until it is run
        click.echo("The settings can be used.")
    else:
        server.serve(configuration)
