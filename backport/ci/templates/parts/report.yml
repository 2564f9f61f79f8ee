      - if: ${{ !cancelled() && steps.publish.outputs.status != '' }}
        uses: @UPLOAD@
        with:
          name: ${{ inputs.name }}-report
          path: backport-reports/published
          overwrite: true
