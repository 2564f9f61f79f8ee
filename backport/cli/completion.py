import click


@click.command("completion", short_help="Print the script that makes Tab complete commands.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags, branches and devices in SHELL.

    \b
    Examples:
      backport completion bash > ~/.local/share/bash-completion/completions/backport
      backport completion zsh > ~/.zfunc/_backport
      backport completion fish > ~/.config/fish/completions/backport.fish
    """
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, "backport", "_BACKPORT_COMPLETE").source())
