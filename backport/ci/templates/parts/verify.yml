
  verify-@DEVICE@:
    name: Verify on @DEVICE@
    needs: pick
    if: needs.pick.outputs.verify == 'true'
    runs-on: @RUNNER@
    permissions:
      contents: read
    outputs:
      artifact: ${{ steps.upload.outputs.artifact-id }}
    steps:
@CHECKOUT@
@PREPARE@
@DOWNLOADS@
      - uses: @ACTION@
        with:
          step: verify
          devices: @DEVICE@
@PACKAGE@
      - id: upload
        if: ${{ !cancelled() }}
        uses: @UPLOAD@
        with:
          name: ${{ inputs.name }}-verified-@DEVICE@
          path: backport-reports/verified-@DEVICE@
          overwrite: true
