// The studies that the server has built in.

export const EXAMPLES = {
  "A made-up study (4 files)": ["study", "rna", "protein", "metabolites"],
  "Breast cancer (3 views)": ["breast-cancer"], "Two sensors (made up)": ["sensors"], Wine: ["wine"], Iris: ["iris"],
};

// The first file is marked by its name, so that a model's snippets can tell where it came from.
export const exampleFiles = (names) => names.map((name, index) => ({ name: `${index ? "" : "example-"}${name}.csv`, path: `examples/${name}.csv` }));
