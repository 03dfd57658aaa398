//! SymPy, NumPy, pandas, matplotlib and openpyxl, in both sandboxes.

use axum::http::Method;

use crate::{
    installed,
    support::{
        files::download,
        tools::{ToolHarness, obedient_model},
        *,
    },
};

async fn start(model: &Provider, sandbox: &str) -> Errand {
    let setup = Setup::new(model).await.env("ERRAND_TOOLS", "python").env("ERRAND_PYTHON_SANDBOX", sandbox);
    setup.env("ERRAND_PYTHON", installed("ERRAND_PYTHON")).env("HOME", installed("HOME")).start().await
}

#[tokio::test]
async fn the_packages_solve_and_analyse() {
    let cases = [
        ("from sympy import *\nx = symbols('x')\nsolve(x**2 - 5*x + 6, x)", "[2, 3]"),
        ("from sympy import *\nfrom sympy.abc import x\nintegrate(x * exp(x), x)", "(x - 1)*exp(x)"),
        ("import sympy as sp\nsp.diff(sp.sympify('x^2 * sin(x)'))", "x**2*cos(x) + 2*x*sin(x)"),
        ("from sympy.physics.units import *\nconvert_to(5*kg * 9.8*m/s**2 * 10*m, joule)", "490.0*joule"),
        ("import numpy as np\nnp.linalg.solve([[2, 0], [0, 4]], [2, 8])", "[1. 2.]"),
        (
            "import io, pandas as pd\npd.read_csv(io.StringIO('k,v\\na,1\\na,3')).groupby('k').v.mean().to_dict()",
            "{'a': 2.0}",
        ),
        ("import pandas as pd\npd.Timestamp('2027-01-02', tz='UTC').tz_convert('Asia/Kolkata').minute", "30"),
    ];
    let model = obedient_model().await;
    for sandbox in ["", "sealed"] {
        let errand = start(&model, sandbox).await;
        for (code, output) in cases {
            assert_eq!(errand.python(code).await.expect("ok"), output);
        }
        let draw = "import numpy\nnumpy.random.rand()";
        assert_ne!(errand.python(draw).await.output, errand.python(draw).await.output);
    }
    let description = &model.asked()[0].0["tools"][0]["function"]["description"];
    assert!(description.as_str().unwrap().contains("sympy, numpy, pandas, matplotlib"));
}

#[tokio::test]
async fn each_figure_can_be_downloaded_once() {
    let cases = [
        ("plt.plot([1, 4, 9]); plt.title('Squares', weight='bold'); plt.xlabel('$x^2$')", 1),
        (
            "plt.title('$\\\\sum \\\\alpha$', size=19); plt.bar(['a'], [1]); plt.savefig('chart.png', dpi=300); plt.show()",
            1,
        ),
        ("plt.plot([1]); plt.savefig('/mnt/data/a.png'); plt.close(); plt.plot([2]); plt.show(); plt.plot([3])", 3),
        ("plt.plot([1]); plt.savefig('a.png'); plt.clf(); plt.plot([2]); plt.show()", 2),
        ("plt.plot([1]); plt.savefig('a.png'); plt.cla(); plt.plot([2]); plt.draw(); plt.show()", 2),
        ("line, = plt.plot([1]); plt.savefig('a.png'); line.set_ydata([2]); plt.show()", 2),
        ("plt.plot([1]); plt.savefig('a.png'); plt.clf(); plt.plot([2]); plt.savefig('b.png'); plt.clf()", 2),
        ("plt.plot([1]); plt.gcf().savefig('a.png', bbox_inches='tight'); plt.show()", 1),
        ("import pandas; pandas.DataFrame({'a': [1, 2]}).plot()", 1),
    ];
    let model = obedient_model().await;
    for sandbox in ["", "sealed"] {
        let errand = start(&model, sandbox).await;
        for (code, figures) in cases {
            let called = errand.python(&format!("import matplotlib.pyplot as plt\n{code}")).await;
            called.says("ok", "which the user has been given");
            assert_eq!(called.artifacts.len(), figures, "{code}");
            let picture = errand.request(Method::GET, &called.artifacts[0]).send().await.unwrap();
            assert_eq!(picture.headers()["content-type"], "image/png");
            assert!(picture.bytes().await.unwrap().starts_with(b"\x89PNG"));
        }
    }
}

#[tokio::test]
async fn a_workbook_gives_a_chart_and_a_result_file_that_another_replica_uses_after_a_crash() {
    let with_packages =
        |setup: Setup| setup.env("ERRAND_PYTHON", installed("ERRAND_PYTHON")).env("HOME", installed("HOME"));
    let mut harness = ToolHarness::start(with_packages).await;
    let replica = harness.app.setup.start().await;
    let code = "import pandas as pd
totals = pd.read_excel('sales.xlsx').groupby('region').net_amount.sum()
totals.to_excel('totals.xlsx')
totals.plot.bar().figure.savefig('chart.png')
totals.to_dict()";
    let first = harness.python(&[("sales.xlsx", &document("sales.xlsx"))], code).await;
    first.says("ok", "{'Köln': 150.0, 'Lyon': 80.0}");
    assert_eq!(first.file_names, ["chart.png", "totals.xlsx"]);
    assert!(harness.model.asked()[0].mentions("| region | sold_on | net_amount |"));

    harness.app.kill().await;
    harness.app = replica;
    assert!(download(&harness.app, &first.artifacts[0]).await.starts_with(b"\x89PNG"));
    let code = "import numpy, pandas as pd
totals = pd.read_excel('totals.xlsx')
totals.to_csv('totals.csv', index=False)
numpy.save('totals.npy', totals.net_amount)
numpy.load('totals.npy').sum()";
    let second = harness.python(&[], code).await;
    second.says("ok", "230\n");
    assert_eq!(download(&harness.app, &second.artifacts[0]).await, "region,net_amount\nKöln,150\nLyon,80\n".as_bytes());
}
