//! SymPy, NumPy, pandas and matplotlib, in both sandboxes.

use axum::http::Method;

use crate::{
    installed,
    support::{tools::obedient_model, *},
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
        ("plt.plot([1]); plt.savefig('a.svg'); plt.close(); plt.plot([2]); plt.show(); plt.plot([3])", 3),
        ("import pandas; pandas.DataFrame({'a': [1, 2]}).plot()", 1),
    ];
    let model = obedient_model().await;
    for sandbox in ["", "sealed"] {
        let errand = start(&model, sandbox).await;
        for (code, figures) in cases {
            let called = errand.python(&format!("import matplotlib.pyplot as plt\n{code}")).await;
            assert!(called.expect("ok").ends_with("attached for the user]"));
            assert_eq!(called.artifacts.len(), figures, "{code}");
            let picture = errand.request(Method::GET, &called.artifacts[0]).send().await.unwrap();
            assert_eq!(picture.headers()["content-type"], "image/png");
            assert!(picture.bytes().await.unwrap().starts_with(b"\x89PNG"));
        }
    }
}
