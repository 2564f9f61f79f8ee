
  @JOB@:
    name: @NAME@
    needs: [@NEEDS@]
    if: ${{ !cancelled() && @WHEN@ }}
@QUEUE@
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push, and to change drafts and auto-merge
      pull-requests: write # to open, update and comment
      statuses: write # to put the verdict on the commit
    steps:
@CHECKOUT@
@DOWNLOADS@
      - id: publish
        uses: @ACTION@
        with:
          step: @STEP@
          devices: @DEVICES@
          plan: ${{ needs.pick.outputs.plan }}
          token: ${{ secrets.BACKPORT_TOKEN || github.token }}
@PACKAGE@
