      # A self-hosted runner brings its own torch and toolchain.
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Install what the project needs
        if: runner.environment == 'github-hosted'
        shell: bash
        run: python3 -m pip install @REQUIREMENTS@
