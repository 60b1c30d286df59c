def main() -> None:
    # Imported here because every parser process loads this module again.
    from kramweb.cli import main as run

    run()


if __name__ == "__main__":
    main()
