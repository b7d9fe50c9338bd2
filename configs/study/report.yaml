name: report
